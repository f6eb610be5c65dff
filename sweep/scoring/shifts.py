"""Reduce a scores cube without true classes: how w moves between classifiers and thresholds."""

import numpy as np
import pandas as pd
import xarray as xr

from sweep.errors import SweepError
from sweep.experiments.contest import USUAL_THRESHOLD, fewest_selected
from sweep.experiments.stored import choose_label
from sweep.metrics.estimate import moments
from sweep.metrics.selections import as_tree
from sweep.scoring.probabilities import design_of
from sweep.scoring.ranking import finished, flag_shares

NOT_BIASES = (
    "These shifts are not biases. Without true classes there is no right answer to measure against: "
    "classifiers that agree may be wrong together."
)


def usual_threshold(cube: xr.DataTree) -> float:
    """The cube's threshold that is nearest to one half."""
    return min(cube.indexes["threshold"].tolist(), key=lambda threshold: abs(threshold - USUAL_THRESHOLD))


def _cells(cube: xr.DataTree, analysis: str | None) -> xr.Dataset:
    if design_of(cube)["counts"] is not None:
        raise SweepError(
            "the pool had true classes, so its shifts are biases; see `leaderboard` and `curves`"
        )
    return finished(cube, analysis)


def _spread(values: xr.DataArray) -> xr.DataArray:
    """The standard deviation over the resamples that left a sample; NaN if there are under two."""
    values = values.compute(scheduler="synchronous")
    return xr.apply_ufunc(lambda trials: moments(trials)[1], values, input_core_dims=[["trial"]])


def shifts(cube: xr.DataTree, *, analysis: str | None = None) -> xr.Dataset:
    """The table's own results by `classifier` and `threshold`, with bootstrap errors. None is a bias.

    Returns
    -------
    xarray.Dataset
        `selected`, `n_cut`, `w_mean` and `w_std`; `delta_w`, the shift from the objects whose mean
        probability is at least 0.5; `threshold_shift`, the shift from the same classifier at the
        threshold nearest 0.5; an `_error` for each shift; and `doubtful` and `eligible`, as in `curves`.
    """
    cells = _cells(cube := as_tree(cube), analysis)
    observed = {str(k).removesuffix("_observed"): v for k, v in cells.items() if str(k).endswith("_observed")}
    usual = {"threshold": usual_threshold(cube)}
    w, resampled = observed["w_mean"], cells["w_mean"]
    enough = observed["selected"] >= fewest_selected(design_of(cube)["scored"])
    reduced = xr.Dataset(observed | flag_shares(cells)).assign(
        delta_w_error=_spread(cells["delta_w"]),
        threshold_shift=w - w.sel(usual, drop=True),
        threshold_shift_error=_spread(resampled - resampled.sel(usual, drop=True)),
        eligible=enough & np.isfinite(w),
    )
    return reduced.compute(scheduler="synchronous").drop_attrs()


def differences(
    cube: xr.DataTree, threshold: float | None = None, *, analysis: str | None = None
) -> pd.DataFrame:
    """For each pair of classifiers at one threshold (default: nearest 0.5), how far apart their w are.

    Returns
    -------
    pandas.DataFrame
        `classifier`, `other`, `difference` (the first's w less the other's) and its bootstrap `error`.
    """
    cells, thresholds = _cells(cube := as_tree(cube), analysis), cube.indexes["threshold"].tolist()
    chosen = choose_label("threshold", usual_threshold(cube) if threshold is None else threshold, thresholds)
    cells = cells.sel(threshold=chosen, drop=True)
    w = cells[["w_mean_observed", "w_mean"]].compute(scheduler="synchronous")
    gaps = w - w.rename(classifier="other")
    pairs = xr.Dataset({"difference": gaps["w_mean_observed"], "error": _spread(gaps["w_mean"])})
    first, second = np.triu_indices(w.sizes["classifier"], 1)
    return (
        pairs.to_dataframe().reset_index().iloc[first * w.sizes["classifier"] + second].reset_index(drop=True)
    )
