"""What a scores cube's stored probabilities show by themselves: the usual metrics, calibration, response."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from sweep.errors import SweepError
from sweep.experiments.contest import PREDICTIONS
from sweep.experiments.stored import analyses_of
from sweep.kernels.compiler import Floats, Ints
from sweep.metrics.selections import as_tree, require_axes
from sweep.pools.pool import IA
from sweep.scoring.response import Response

Found = TypeVar("Found")

#: The usual metrics: their names for people, and 1 if lower is better.
USUAL_METRICS = {"auc": ("AUC", -1), "log_loss": ("log loss", 1), "brier": ("Brier score", 1)}
_LEAST_PROBABILITY = 1e-15  # in the log loss, as PLAsTiCC's
_EDGES = np.array([0, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1])
_remembered: dict[tuple[Any, ...], Any] = {}


def design_of(cube: xr.DataTree) -> dict[str, Any]:
    """What a scores cube records of its draws. Its `counts` are None if the pool had no true classes."""
    if not isinstance(cube, xr.DataTree) or cube.attrs.get("kind") != "scores":
        raise SweepError("expected a whole cube of scores, from sweep.score or sweep.open_cube")
    require_axes(cube, "classifier", "threshold", "trial")
    return json.loads(cube.attrs["design"])


def drawn_counts(cube: xr.DataTree) -> dict[str, float]:
    """The mean number of each class in a draw. Refuses scores without true classes."""
    if (counts := design_of(cube)["counts"]) is None:
        raise SweepError("the pool had no true classes, so its classifiers cannot be ranked; see `shifts`")
    return counts


class _Scored:
    """A cube's scored objects, weighted so that the classes are in the drawn population's proportions."""

    def __init__(self, cube: xr.DataTree) -> None:
        self.design, counts = design_of(cube), drawn_counts(cube)
        (node,) = cube["pools"].children.values()
        self.pool = node.to_dataset()
        codes, classes = self.pool["class_code"].to_numpy(), self.pool["class_code"].attrs["classes"]
        shares = np.array([*(counts.get(name, 0) for name in classes), 0], float)
        self.rows = np.flatnonzero(shares[codes] > 0)
        self.rows = self.rows[self.rows >= self.design["anchor_size"]]
        codes = codes[self.rows]
        self.weight, self.is_ia = shares[codes] / np.bincount(codes)[codes], codes == classes.index(IA)
        self.names = cube.indexes["classifier"]
        self.probabilities = cube[PREDICTIONS]["probability"].sel(classifier=self.names).to_numpy()


def _once(cube: xr.DataTree, what: Any, compute: Callable[[_Scored], Found]) -> Found:
    """A report asks many times, and a pool can have a million objects."""
    design_of(cube := as_tree(cube))
    key = cube.attrs["identity"], *(tuple(cube.indexes[axis]) for axis in ("classifier", "threshold")), what
    if key not in _remembered:
        if len(_remembered) > 16:
            _remembered.clear()
        _remembered[key] = compute(_Scored(cube))
    return _remembered[key].copy()


def usual_metrics(cube: xr.DataTree) -> pd.DataFrame:
    """Each classifier's `auc`, `log_loss` (nats) and `brier` score, for the population that trials draw."""

    def compute(scored: _Scored) -> pd.DataFrame:
        is_ia, weight, rows = scored.is_ia, scored.weight, []
        for p in scored.probabilities[scored.rows].T:
            right = np.maximum(np.where(is_ia, p, 1 - p), _LEAST_PROBABILITY)
            losses = (np.average(loss, weights=weight) for loss in (-np.log(right), (p - is_ia) ** 2))
            rows.append((_auc(np.unique(p, return_inverse=True)[1], is_ia, weight), *losses))
        return pd.DataFrame(rows, pd.Index(scored.names, object, name="classifier"), list(USUAL_METRICS))

    return _once(cube, "metrics", compute)


def _auc(ranks: Ints, is_ia: np.ndarray, weight: Floats) -> float:
    """The chance that a Ia outranks another object, counting ties as half."""
    ia, others = (np.bincount(ranks, weight * chosen) for chosen in (is_ia, ~is_ia))
    return (
        float(ia @ (np.cumsum(others) - others / 2) / (ia.sum() * others.sum())) if others.any() else np.nan
    )


def reliability(cube: xr.DataTree) -> pd.DataFrame:
    """Each classifier's calibration, in bins of its probability.

    Returns
    -------
    pandas.DataFrame
        `classifier`; the bin's mean `probability`; `ia_share`, which equals that if the classifier is
        calibrated, with its binomial `error`; and the number of scored `objects`.
    """

    def compute(scored: _Scored) -> pd.DataFrame:
        parts = []
        for name, p in zip(scored.names, scored.probabilities[scored.rows].T, strict=True):
            bins, w = np.digitize(p, _EDGES[1:-1]), scored.weight
            sums = np.array([np.bincount(bins, x) for x in (w**0, w, w**2, w * p, w * scored.is_ia)])
            objects, total, squares, stated, ia = sums[:, sums[0] > 0]
            effective = total**2 / squares
            smoothed = (ia / total * effective + 0.5) / (effective + 1)  # a share of 0 or 1 is not certain
            error = np.sqrt(smoothed * (1 - smoothed) / effective)
            columns = {"probability": stated / total, "ia_share": ia / total, "error": error}
            parts.append(pd.DataFrame({"classifier": name, **columns, "objects": objects.astype(int)}))
        return pd.concat(parts, ignore_index=True)

    return _once(cube, "reliability", compute)


def responses(cube: xr.DataTree, analysis: str) -> Floats:
    """`Response` and its error under one of the cube's analyses, shape (2, classifier, threshold)."""

    def compute(scored: _Scored) -> Floats:
        pool, rows, thresholds = scored.pool, scored.rows, cube.indexes["threshold"].to_numpy()
        pool = pool.sel(analysis=analysis) if "analysis" in pool.dims else pool
        groups = np.arange(scored.design["anchor_size"]), rows[scored.is_ia], rows[~scored.is_ia]
        response = Response(pool, analyses_of(cube.attrs)[analysis], *groups, scored.design["counts"])
        order = np.argsort(thresholds)
        found = [response(p, thresholds[order])[:, np.argsort(order)] for p in scored.probabilities.T]
        return np.stack(found, axis=1)

    return _once(cube, ("response", analysis), compute)
