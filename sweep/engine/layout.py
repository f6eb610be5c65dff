"""What a cube holds, and how an empty one is written. docs/cube.md describes the format."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

import sweep
from sweep.kernels.cell import FLAG_NAMES
from sweep.pools.pool import COLUMNS, Pool

FORMAT_VERSION = 1

#: The bits of `flags`, lowest first.
FLAGS = (*FLAG_NAMES, "unfinished")
UNFINISHED = 1 << FLAGS.index("unfinished")

#: The variables of every cell.
CELL_VARIABLES = {
    "w_mean": "posterior mean of w",
    "w_std": "posterior standard deviation of w",
    "om_mean": "posterior mean of Om",
    "wfit_w": "mean of w from the redshift bins, as wfit",
    "wfit_std": "standard deviation of w from the redshift bins, as wfit",
    "fisher_std": "Fisher error on w at w = -1, Om = 0.3",
    "alpha": "stretch coefficient",
    "beta": "colour coefficient",
    "sigint": "intrinsic scatter (mag)",
    "chi2_dof": "chi2 per degree of freedom of the standardization",
    "n_cut": "objects removed by the outlier cut",
    "delta_w": "w_mean less that of the perfect sample",
    "delta_fm": "(fisher_std of the perfect sample / fisher_std)^2 - 1",
    "kld": "Kullback-Leibler divergence from the perfect sample's posterior (nats)",
    "emd": "earth mover's distance from the perfect sample's posterior",
    "flags": "warnings about this cell",
    "log_posterior": "natural logarithm of the normalized posterior density of w",
}
LONG_NAMES = CELL_VARIABLES | {
    "survey": "survey",
    "contaminant": "class of the contaminant",
    "rate": "share of the sample that is the contaminant",
    "classifier": "classifier",
    "sample_size": "objects in the sample, without the anchor",
    "trial": "trial",
    "w": "dark-energy equation-of-state parameter",
    "done": "whether the trial has been computed",
    "accuracy": "(TP + TN) / (TP + TN + FP + FN)",
    "purity": "TP / (TP + FP)",
    "efficiency": "TP / (TP + FN)",
    "fom1": "efficiency x TP / (TP + FP)",
    "fom3": "efficiency x TP / (TP + 3 FP)",
    "realistic": "whether the rate is within the limit of Malz et al., section 2.2.2",
    "pool_fraction": "share of the class's pool that one sample uses",
    "emulated": "whether the pool comes from a statistical model, not from fits",
    "borrowed": "what stands in for an emulated class with too few real fits",
}

_COMPRESSOR = BloscCodec(cname="lz4", clevel=1, shuffle="shuffle")
_POOL_CHUNK = 1 << 20
_INDEX_CHUNK = 1 << 16  # trials in one chunk of `trial` and `done`


@dataclass(frozen=True)
class Group:
    """One node of a cube.

    Attributes
    ----------
    axes
        The labels of the dimensions that come before `trial`.
    fixed
        Variables without a trial, as (dimensions, values).
    variables
        Variables that the tasks fill. Each spans all the axes and `trial`; `log_posterior` also `w`.
    """

    axes: Mapping[str, Sequence[Any]]
    fixed: Mapping[str, tuple[Sequence[str], Any]] = field(default_factory=dict)
    variables: Sequence[str] = tuple(CELL_VARIABLES)


@dataclass(frozen=True)
class Layout:
    """A whole cube, but for the number of trials.

    Attributes
    ----------
    groups
        By path; the root is "".
    split
        The axes, common to all groups, along which every label has its own chunks and tasks.
        One label of each is a *slab*.
    block
        Trials in one chunk.
    w
        The nodes of `log_posterior`.
    long_names
        For axes and variables that `LONG_NAMES` lacks.
    """

    groups: Mapping[str, Group]
    split: Sequence[str]
    block: int
    w: np.ndarray
    pools: Mapping[str, Pool]
    attrs: Mapping[str, Any]
    long_names: Mapping[str, str] = field(default_factory=dict)


def write_empty(path: Path, layout: Layout, attrs: Mapping[str, Any]) -> None:
    """Write a cube of no trials to a new directory."""
    packages = {name: version(name) for name in ("numpy", "numba", "zarr", "xarray", "dask", "distributed")}
    versions = json.dumps({"snia-sweep": sweep.__version__} | packages)
    attrs = {"sweep_format_version": FORMAT_VERSION, "versions": versions, "block": layout.block, **attrs}
    root = zarr.create_group(path, attributes={**attrs, **layout.attrs})
    names = LONG_NAMES | dict(layout.long_names)

    for where, group in layout.groups.items():
        node = root.create_group(where) if where else root
        fixed = {axis: ([axis], labels) for axis, labels in (*group.axes.items(), ("w", layout.w))}
        for name, (dims, values) in (fixed | dict(group.fixed)).items():
            # The count lets a reader see that `w` has been sliced, which would renormalize every posterior.
            _write(node, name, dims, values, names[name], **{"nodes": layout.w.size} if name == "w" else {})
        _create(node, "trial", {"trial": (0, _INDEX_CHUNK)}, "int64", 0, names["trial"])

        sizes = {axis: (len(v), 1 if axis in layout.split else len(v)) for axis, v in group.axes.items()}
        if not where:
            slabs = {axis: (sizes[axis][0],) * 2 for axis in layout.split}
            _create(node, "done", slabs | {"trial": (0, _INDEX_CHUNK)}, "bool", False, names["done"])
        sizes["trial"] = 0, layout.block
        for name in group.variables:
            if name == "flags":
                meanings = {
                    "flag_masks": [1 << n for n in range(len(FLAGS))],
                    "flag_meanings": " ".join(FLAGS),
                }
                _create(node, name, sizes, "uint8", UNFINISHED, names[name], **meanings)
            elif name == "log_posterior":
                _create(node, name, sizes | {"w": (layout.w.size,) * 2}, "float32", np.nan, names[name])
            else:
                _create(node, name, sizes, "float64", np.nan, names[name])

    pools = root.create_group("pools")
    for number, (survey, pool) in enumerate(layout.pools.items()):
        _write_pool(pools, number, survey, pool)


def _write_pool(pools: zarr.Group, number: int, survey: str, pool: Pool) -> None:
    name = (
        survey
        if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,60}", survey) and survey not in LONG_NAMES
        else f"_{number}"
    )
    node = pools.create_group(name, attributes={"survey": survey, "description": json.dumps(describe(pool))})
    classes = pool.objects["class"].cat
    _write(node, "id", ["object"], pool.objects["id"].to_numpy(object), "identifier")
    legend = {"classes": [str(name) for name in classes.categories]}
    _write(node, "class_code", ["object"], classes.codes, "index into `classes`, or -1 if unknown", **legend)
    for column, long_name in COLUMNS.items():
        _write(node, column, ["object"], pool.objects[column], long_name)


def describe(pool: Pool) -> dict[str, Any]:
    """Everything about a pool but its objects, as plain data."""
    return {"counts": pool.counts} | {
        f.name: getattr(pool, f.name) for f in fields(pool) if f.name != "objects"
    }


def _create(
    node: zarr.Group,
    name: str,
    sizes: Mapping[str, tuple[int, int]],
    dtype: Any,
    fill: Any,
    long_name: str,
    **attrs: Any,
) -> zarr.Array:
    """`sizes` gives each dimension's length and chunk length."""
    return node.create_array(
        name,
        shape=tuple(length for length, _ in sizes.values()),
        chunks=tuple(max(chunk, 1) for _, chunk in sizes.values()),
        dimension_names=tuple(sizes),
        dtype=dtype,
        fill_value=fill,
        compressors=_COMPRESSOR,
        chunk_key_encoding={"name": "default", "separator": "."},
        attributes={"long_name": long_name, **attrs},
    )


def _write(
    node: zarr.Group, name: str, dims: Sequence[str], values: Any, long_name: str, **attrs: Any
) -> None:
    values = np.asarray(values)
    dtype = str if values.dtype.kind in "OUT" else values.dtype
    sizes = {dim: (length, min(length, _POOL_CHUNK)) for dim, length in zip(dims, values.shape, strict=True)}
    _create(node, name, sizes, dtype, None, long_name, **attrs)[...] = values
