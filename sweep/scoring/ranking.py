"""Reduce a scores cube with true classes to curves against threshold, and to a leaderboard.

The chance of being best is the share of 2000 replicates, under both errors and with the pairing kept, in
which a classifier comes first. A threshold is not ranked if it selects fewer than 30 objects or 1% of the
drawn Ia, since what is left is mostly the anchor. The posterior narrows as w rises, so a small shift can
bring an RMSE just below that of the true Ia.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr

from sweep.errors import SweepError
from sweep.experiments.contest import REFERENCE, RESAMPLED_TRIALS, USUAL_THRESHOLD, fewest_selected
from sweep.experiments.draws import RESAMPLED, ROOT
from sweep.experiments.pool_error import pool_terms, rests_on, thinning, variance
from sweep.experiments.runner import Runner
from sweep.experiments.stored import StoredExperiment, analyses_of, choose_analysis
from sweep.kernels.compiler import Floats
from sweep.metrics.estimate import Estimate
from sweep.metrics.flags import BOUNDS, DOUBTS, flag_share
from sweep.metrics.selections import analysis_names, as_tree
from sweep.pools.real_objects import real_objects
from sweep.scoring.probabilities import USUAL_METRICS, drawn_counts, responses, usual_metrics
from sweep.scoring.response import hidden_bias
from sweep.scoring.square_error import SquareError
from sweep.store.cube import open_cube, pool_descriptions, source_of

#: The share of replicates inside the range of a best threshold.
COVERAGE = 0.9
_REPLICATES = 2000
_DIMS = ("classifier", "threshold")


def finished(cube: xr.DataTree, analysis: str | None, group: str = ROOT) -> xr.Dataset:
    """One group's cells of the finished trials, under one analysis."""
    cells, done = (cube[group] if group else cube).to_dataset(), cube["done"].to_numpy()
    if not done.any():
        raise SweepError("no trial of this cube is finished yet")
    name = choose_analysis(analysis_names(cube), analysis)
    cells = (cells.sel(analysis=name) if "analysis" in cells.dims else cells).drop_dims("w")
    cells = cells.drop_vars("analysis", errors="ignore")
    return cells if done.all() else cells.isel(trial=np.flatnonzero(done))


def flag_shares(cells: xr.Dataset) -> dict[str, xr.DataArray]:
    """The share of trials that raise each flag of `metrics.flags`, and as `doubtful` any of its `DOUBTS`."""
    shares = {name: flag_share(cells, name) for name in (*BOUNDS, *DOUBTS)}
    return shares | {"doubtful": flag_share(cells, *DOUBTS)}


def mean_square_terms(shift: Floats, width: Floats, share: float) -> Floats:
    """`pool_terms` of the mean of shift^2 + width^2, from rounds of resamples in shape (..., round, 2)."""
    if not shift.shape[-2]:
        return pool_terms(shift, share)
    centre = shift.mean(axis=(-2, -1), keepdims=True)
    squares = (shift - centre) ** 2
    # Most of the scatter of these squares is from products of two objects' pulls, whose variance a pool
    # has in proportion to share^2, not share. That part is what a Gaussian shift would give.
    redrawn, measured = (variance(pool_terms(values, 1)) for values in (shift, squares))
    products = 2 * redrawn * (2 * squares.mean(axis=(-2, -1)) - redrawn)
    kept = (np.maximum(measured - products, 0) + 2 * share * redrawn**2) / np.maximum(measured, 1e-300)
    return pool_terms(2 * centre * shift + np.sqrt(kept)[..., None, None] * squares + width**2, share)


def _rounds(cube: xr.DataTree, cells: xr.Dataset, analysis: str) -> tuple[dict[str, Floats], float]:
    """The finished rounds of `RESAMPLED`, each of shape (classifier, threshold, round, 2); and the share."""
    ((survey, pool),), counts = pool_descriptions(cube).items(), drawn_counts(cube)
    share, _ = thinning(counts, real_objects(survey, pool, subset=True))
    numbers = cells["trial"].to_numpy()
    first = numbers[(numbers % 2 == 0) & np.isin(numbers + 1, numbers) & (numbers < RESAMPLED_TRIALS)]
    if rests_on(counts, pool["borrowed"]):
        first = first[:0]
    names = [name for name in RESAMPLED if name in cells]
    if pool["emulated"] and cube.attrs["sweep_format_version"] == 1 and first.size:
        again = _resample_again(source_of(cube), cube.attrs["identity"], int(first.max()) + 2)
        cells = again.sel({axis: cells[axis] for axis in _DIMS}, drop=True).sel(analysis=analysis)
    cells = cells[[f"{name}_resampled" for name in names]].sel(trial=np.c_[first, first + 1].ravel())
    cells = cells.transpose(*_DIMS, "trial").compute(scheduler="synchronous")
    shape = *(cells.sizes[axis] for axis in _DIMS), first.size, 2
    return {name: cells[f"{name}_resampled"].to_numpy().reshape(shape) for name in names}, share


@lru_cache(maxsize=1)
def _resample_again(path: str, identity: str, trials: int) -> xr.Dataset:
    """Format 1 stored resamples that took every emulated object for a real one."""
    stored, cube = StoredExperiment(path, {"identity": identity}), open_cube(path)
    (contest, pools), dims = stored.at(()), ("analysis", *_DIMS, "trial")
    found = Runner(pools).run(contest.resample, range(trials))
    arrays = {f"{name}_resampled": (dims[-found[ROOT][name].ndim :], found[ROOT][name]) for name in RESAMPLED}
    return xr.Dataset(arrays, {axis: cube[axis].values for axis in dims[:-1]} | {"trial": range(trials)})


class _Ranking:
    """The cases of a scores cube under one analysis: their `curves`, and the estimates behind those."""

    def __init__(self, cube: xr.DataTree, analysis: str | None) -> None:
        counts = drawn_counts(cube)
        cells = finished(cube, analysis).transpose(*_DIMS, "trial")
        means = cells[["kld", "emd", "purity", "efficiency", "selected", "n_cut"]].mean("trial", skipna=False)
        curves = means.assign(flag_shares(cells)).compute(scheduler="synchronous")
        names = [name for name in RESAMPLED if name in cells]
        values = {name: cells[name].compute(scheduler="synchronous").to_numpy() for name in names}
        analysis = choose_analysis(analysis_names(cube), analysis)
        settings = analyses_of(cube.attrs)[analysis]
        self.weighs = bool(settings.beams)
        square_error = SquareError(settings, finished(cube, analysis, REFERENCE))
        response, error = responses(cube, analysis)
        curves = curves.assign(response=(_DIMS, response), response_error=(_DIMS, error))
        values["rmse"] = values["delta_w"] ** 2 + values["w_std"] ** 2
        values["robust_rmse"] = square_error(values, hidden_bias(response, error)[..., None])

        rounds, share = _rounds(cube, cells, analysis)
        terms = {name: pool_terms(resampled, share) for name, resampled in rounds.items()}
        terms["rmse"] = mean_square_terms(rounds["delta_w"], rounds["w_std"], share)
        along_axes = [mean_square_terms(*each, share) for each in square_error.components(rounds)]
        terms["robust_rmse"] = np.sum(along_axes, axis=0)
        self.estimates = {}
        for name, trials in values.items():
            whole = np.where(np.isnan(trials).any(axis=-1, keepdims=True), np.nan, trials)
            estimate = Estimate.of_trials(whole).with_pool(terms[name], rounds["w_std"].shape[-2])
            self.estimates[name] = estimate = estimate.sqrt() if name.endswith("rmse") else estimate
            curves[name] = _DIMS, estimate.mean
            curves[f"{name}_mc_error"] = _DIMS, estimate.mc_error
            curves[f"{name}_pool_error"] = _DIMS, estimate.pool_error
        curves["eligible"] = (curves["selected"] >= fewest_selected(counts["Ia"])) & curves["rmse"].notnull()
        self.curves = curves.drop_attrs()

    def choose(self, name: str, sign: int) -> pd.DataFrame:
        """Each classifier's best threshold by one figure (lowest if `sign` is 1), and how sure that is."""
        estimate, thresholds = self.estimates[name], self.curves["threshold"].to_numpy()
        # Among equals, as hard labels are at every threshold, the one nearest the usual is chosen.
        order = np.argsort(np.abs(thresholds - USUAL_THRESHOLD), kind="stable")
        eligible = self.curves["eligible"].to_numpy()[:, order]
        if name == "robust_rmse" and self.weighs and 0 in thresholds:  # BEAMS needs no threshold
            eligible = eligible & (thresholds[order] == 0)
        loss = np.where(eligible, sign * estimate.mean[:, order], np.inf)
        at, best = order[loss.argmin(axis=1)], loss.min(axis=1)
        rows, leader = np.arange(at.size), best.argmin()
        ends, least = np.empty((at.size, 2)), np.empty((at.size, _REPLICATES))
        for row in rows:  # one at a time, to bound the memory
            losses = np.where(eligible[row, :, None], sign * _log_replicates(estimate[row, order]), np.inf)
            levels = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
            ends[row] = np.quantile(thresholds[order][losses.argmin(axis=0)], levels, method="nearest")
            least[row] = losses.min(axis=0)
        wins = least <= least.min(axis=0) + 1e-12
        gap = estimate[rows, at] - estimate[leader, at[leader]]
        table = pd.DataFrame(
            {
                "rank": pd.Series(best).round(12).rank(method="min"),
                "threshold": thresholds[at],
                "threshold_low": np.minimum(ends[:, 0], thresholds[at]),
                "threshold_high": np.maximum(ends[:, 1], thresholds[at]),
                "chance_best": (wins / wins.sum(axis=0)).mean(axis=1),
                "gap": sign * gap.mean + 0.0,
                "gap_mc_error": gap.mc_error,
                "gap_pool_error": gap.pool_error,
            }
        )
        if np.isnan(estimate.pool_error).all():
            table[["threshold_low", "threshold_high", "chance_best"]] = np.nan
        return table.where(pd.Series(np.isfinite(best)), axis=0).assign(at=at)


def _log_replicates(estimate: Estimate) -> Floats:
    """Logarithms, shape (case, replicate), of the positive means that a new pool and trials could give."""
    mean = np.maximum(estimate.mean, 1e-300)
    # A mean smaller than its own error moves by a factor of about e, however small it is.
    scale = np.fmax(mean, np.hypot(estimate.mc_error, estimate.pool_error))
    return np.log(mean)[:, None] + np.nan_to_num(estimate.deviations(_REPLICATES) / scale[:, None])


def curves(cube: xr.DataTree, *, analysis: str | None = None) -> xr.Dataset:
    """Means over the finished trials, by `classifier` and `threshold`.

    Returns
    -------
    xarray.Dataset
        `rmse` = sqrt(mean(delta_w^2 + w_std^2)), `delta_w`, `w_std` and `fom3`, each with `_mc_error`,
        which more trials shrink, and `_pool_error`, which only a larger pool does; `kld`, `emd`, `purity`,
        `efficiency`, `selected` and `n_cut`; `response`, the share of a change in the true w that the
        measured w follows, with `response_error`; `robust_rmse`, with its errors, which adds the bias that a
        poor response leaves if the true w is 0.2 from the simulation's; `doubtful`, the share of trials with
        a flag that bears on w; and `eligible`, whether enough objects are selected for the case to be ranked.

        Under w0-wa, `robust_rmse` is the error in the plane (see `square_error`) and the others are of w0.
        Such a cube adds `delta_wa`, `wa_std` and `w_wa_corr`. Under BEAMS, a width below the true Ia's
        counts against it.
    """
    return _Ranking(as_tree(cube), analysis).curves


def leaderboard(cube: xr.DataTree, *, analysis: str | None = None) -> pd.DataFrame:
    """Rank the classifiers by `rmse`, each at its own best threshold, beside their ranking by FoM3.

    Returns
    -------
    pandas.DataFrame
        Indexed by classifier, the best first. `rank` and `threshold`; `threshold_low` to `threshold_high`,
        which holds the best threshold of 90% of replicates under both errors; `chance_best`, the share of
        replicates that it wins; `gap`, its `rmse` less the leader's, with paired errors; and the variables
        of `curves` at that threshold. The same by FoM3 are `fom3_rank`, `fom3_threshold` and so on, with
        `fom3_best`, its errors, and `rmse_at_fom3_threshold`. The same by `robust_rmse`, which is what
        to choose by, are `robust_rank`, `robust_threshold` and so on, with `robust_best`, its errors, and
        `robust_response`; under BEAMS its threshold is 0. Then come `auc`, `log_loss` and `brier`.
        A classifier that selects too few objects at every threshold comes last, with NaN.
    """
    ranking = _Ranking(cube := as_tree(cube), analysis)
    by_w, by_fom = ranking.choose("rmse", 1), ranking.choose("fom3", -1)
    everything = ranking.curves.drop_vars("eligible")

    def at(chosen: pd.DataFrame) -> pd.DataFrame:
        rows, columns = np.arange(len(chosen)), chosen.pop("at").to_numpy()
        values = pd.DataFrame({name: array.to_numpy()[rows, columns] for name, array in everything.items()})
        return values.where(chosen["rank"].notna(), axis=0)

    ends = "", "_mc_error", "_pool_error"
    of_fom = {f"fom3{end}": f"fom3_best{end}" for end in ends} | {"rmse": "rmse_at_fom3_threshold"}
    of_fom["robust_rmse"] = "robust_rmse_at_fom3_threshold"
    of_robust = {f"robust_rmse{end}": f"robust_best{end}" for end in ends}
    of_robust |= {
        name: f"robust_{name}"
        for name in ("response", "response_error", "delta_w", "w_std", "delta_wa", *BOUNDS, *DOUBTS)
        if name in everything
    }
    parts, ranked = [by_w, at(by_w)], by_w["rank"].notna()
    for prefix, chosen, names in (
        ("fom3_", by_fom, of_fom),
        ("robust_", ranking.choose("robust_rmse", 1), of_robust),
    ):
        there = at(chosen)[list(names)].rename(columns=names)
        parts += [chosen.add_prefix(prefix), there]
    table = pd.concat([*parts, usual_metrics(cube).reset_index(drop=True).where(ranked, axis=0)], axis=1)
    table.index = pd.Index(everything["classifier"].to_numpy().astype(object), name="classifier")
    return table.sort_values("rank", kind="stable")


def metric_quality(cube: xr.DataTree, *, analysis: str | None = None) -> pd.DataFrame:
    """How well each usual metric predicts the ranking by `robust_rmse`.

    Returns
    -------
    pandas.DataFrame
        Indexed by `auc`, `log_loss`, `brier` and `fom3`. `rank_correlation` is Spearman's, 1 if the metric
        puts the classifiers in the right order; NaN with under three, or if it cannot tell them apart.
        `choice` is the classifier that it favours, the worst of any that tie, and `loss` is that one's
        `robust_rmse` over the best's, less one.
    """
    board = leaderboard(cube, analysis=analysis).dropna(subset="robust_best").sort_values("robust_best")
    signs, rows = {name: sign for name, (_, sign) in USUAL_METRICS.items()} | {"fom3": -1}, {}
    for name, sign in signs.items():
        loss = (sign * board["fom3_best" if name == "fom3" else name]).round(12)
        varied = len(board) > 2 and loss.nunique() > 1 and board["robust_rank"].nunique() > 1
        if loss.notna().any():
            choice = loss[::-1].idxmin()
            correlation = loss.rank().corr(board["robust_rank"].rank()) if varied else np.nan
            rows[name] = correlation, choice, board["robust_best"][choice] / board["robust_best"].iloc[0] - 1
    columns = ["rank_correlation", "choice", "loss"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="metric"), columns)


def floor(cube: xr.DataTree, *, analysis: str | None = None) -> float:
    """The `rmse` of a classifier that knows the truth: the width that the true Ia give."""
    return float(np.sqrt((finished(as_tree(cube), analysis, REFERENCE)["w_std"] ** 2).mean()))
