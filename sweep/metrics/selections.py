"""What the metrics take for a cube: its path, its tree or its root, whole or selected."""

import os
from typing import Any

import numpy as np
import xarray as xr

from sweep.errors import SweepError
from sweep.experiments.contamination import BASELINES
from sweep.experiments.stored import analyses_of
from sweep.store.cube import open_cube, source_of


class HoldsCube:
    """What stands for the cube that it holds, as a `Reduction` does."""

    cube: xr.DataTree


def as_tree(cube: Any) -> Any:
    """The tree of a path, a `Reduction` or a root from `xarray.open_zarr`; anything else as it is."""
    if isinstance(cube, str | os.PathLike):
        return open_cube(cube)
    if isinstance(cube, HoldsCube):
        return cube.cube
    if not (isinstance(cube, xr.Dataset) and "done" in cube and "source" in cube.encoding):
        return cube
    source = source_of(tree := open_cube(cube.encoding["source"]))
    try:
        tree = tree.sel({axis: cube[axis].values for axis in tree.indexes if axis in cube.coords})
    except KeyError:
        raise SweepError(f"{source}: has other labels than this Dataset") from None
    root = tree.to_dataset()
    for name in root.data_vars.keys() & cube.data_vars.keys() - {"done"}:
        # The caller's results stand, but only `open_cube` knows which trials and files can be trusted,
        # and gives format 1 scores their `analysis`.
        values, checked = cube[name].variable, root[name].variable
        # Format 1 scores had no `analysis` to drop.
        kept = {*values.dims, *(["analysis"] if tree.attrs["sweep_format_version"] == 1 else [])}
        if dropped := [axis for axis, size in checked.sizes.items() if size > 1 and axis not in kept]:
            raise SweepError(f"the selection has dropped {dropped[0]}; select without drop=True")
        if "trial" in checked.dims and set(checked.dims) <= set(values.dims):
            tree[str(name)] = values if root["done"].all() else values.where(root["done"].variable, checked)
    tree.encoding["source"] = source
    return tree


def whole_sweep(cube: Any) -> xr.DataTree:
    """The root of a sweep's cube, if a selection has left all that a table over trials needs."""
    cube = as_tree(cube)
    if not isinstance(cube, xr.DataTree) or not {BASELINES, "pools"} <= set(cube.root.children):
        raise SweepError("expected the whole cube of a contamination sweep, from sweep.open_cube")
    cube = cube.root
    require_axes(cube, "survey", "sample_size", "contaminant", "rate", "trial")
    if list(cube[BASELINES].indexes.get("classifier", []))[:1] != ["perfect"]:
        raise SweepError("the selection must keep the classifier 'perfect', first")
    return cube


def require_axes(cube: xr.DataTree, *axes: str) -> None:
    """Refuse a selection that has dropped any of these dimensions."""
    for axis in axes:
        if axis not in cube.dims:
            raise SweepError(f"the selection has dropped {axis}; select with a list, as in {axis}=[...]")


def analysis_names(cube: xr.DataTree) -> list[str]:
    """The analyses that a cube, or a selection from it, holds."""
    names = np.ravel(cube["analysis"]).tolist() if "analysis" in cube.coords else None
    if names is None and len(names := list(analyses_of(cube.attrs))) > 1:
        raise SweepError("the selection has dropped the analysis's name; select without drop=True")
    if not names or len(set(names)) < len(names):
        raise SweepError("the selection must keep at least one analysis, and none twice")
    return names
