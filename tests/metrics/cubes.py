"""Small sweeps of the built-in DDF objects."""

import shutil
from functools import cache

import numpy as np
import zarr

import sweep
from sweep.pools.builtin import builtin_pool


@cache
def _objects():
    return builtin_pool("ddf")


def survey(counts, names=None, **settings):
    """A survey whose pool has so many of each class, which `names` may rename."""
    objects = _objects()
    kept = objects.groupby("class", observed=True).cumcount() < objects["class"].astype(str).map(counts)
    pool = objects[kept].copy()
    pool["class"] = pool["class"].astype(str).replace(names or {})
    return {"pool": pool, "anchor": "builtin", **settings}


def small_sweep(path, client, **changes):
    surveys = {"deep": survey({"Ia": 2000, "II": 300, "Iax": 200, "Ibc": 100})}
    spec = {"surveys": surveys, "trials": 60, "sample_sizes": [600], "rates": [0.01, 0.03, 0.06]}
    return sweep.run(sweep.Spec(**spec | changes), path, client)


def interrupted(cube, path, trials):
    """A copy of a cube as if its run had stopped after `trials`, one number for each survey and size."""
    shutil.copytree(cube.encoding["source"], path)
    done = zarr.open_array(path / "done")
    done[...] = np.broadcast_to(cube["trial"].values < trials, done.shape)
    return sweep.open_cube(path)
