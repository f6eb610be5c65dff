"""A sweep's cases, reduced over trials to one row each."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from sweep.experiments.contamination import BASELINES
from sweep.experiments.stored import analyses_of
from sweep.kernels.result import FLAGS
from sweep.metrics.flags import flag_share
from sweep.metrics.measures import MEASURES, PLANE, Measure, angle_from_desi, distance
from sweep.metrics.selections import HoldsCube, analysis_names, whole_sweep

#: The labels that cases on the same draws share, and those that cases with one pure sample do.
DRAWS = ["survey", "sample_size"]
CASE_SET = [*DRAWS, "analysis"]
_MEANS = ("w_mean", "w_std", "delta_w", "kld", "emd")
#: The significances (sigma) of a departure from LCDM that are counted and budgeted.
DEPARTURES = (2, 3)


def summary(cube: xr.DataTree | xr.Dataset | HoldsCube, also: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each case that has a finished trial, the baselines first.

    Parameters
    ----------
    also
        More of the cube's variables that have no trial, such as "accuracy".

    Returns
    -------
    pandas.DataFrame
        The labels `survey`, `sample_size`, `analysis`, and `classifier` or `contaminant` and `rate`;
        `trials`; `fom3` and `pool_fraction`; the means over trials of `w_mean`, `w_std`, `delta_w`, `kld` and
        `emd`; `delta_w_mc_error`, the Monte Carlo error of the mean shift, which leaves out the error
        from the finite pool; and for each flag the share of trials that raise it.

        `mean_shift`, with `mean_shift_mc_error`, is that of the analysis's `model`: in w, in Om, or the
        distance of the mean displacement in (w0, wa) under the pure sample's covariance. `sigma` is the pure
        sample's mean width, or 1 for a distance, and `shift_sigma` is their ratio.

        LCDM and w0-wa add the means, widths and shifts of their parameters. w0-wa also adds `departure`,
        the distance under the case's own covariance; `desi_angle`, the degrees from DESI's departure from
        LCDM; the mean `lcdm_sigma`; and the shares of trials where that is `over_2_sigma` and `over_3_sigma`.
    """
    cube = whole_sweep(cube)
    analyses, names = analyses_of(cube.attrs), analysis_names(cube)
    measures = {analyses[name].model: MEASURES[analyses[name].model] for name in names}
    tables = [_reduce(node.to_dataset(), also, measures.values()) for node in (cube[BASELINES], cube)]
    table = pd.concat(tables, ignore_index=True)
    if "analysis" not in cube.dims:
        (table["analysis"],) = names
    table["analysis"] = table["analysis"].astype(str)
    table["model"] = table["analysis"].map({name: analyses[name].model for name in names}).astype(str)
    shifts = [_shifts(table[table["model"] == model], measure) for model, measure in measures.items()]
    return table.drop(columns=table.filter(like=" x ").columns).join(pd.concat(shifts))


def pure_rows(table: pd.DataFrame) -> pd.DataFrame:
    """For each row of a summary, that of its pure sample."""
    return table[CASE_SET].join(table[table["classifier"] == "perfect"].set_index(CASE_SET), on=CASE_SET)


def _shifts(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """The columns that depend on the model, for the rows that have this measure."""
    pure, means = pure_rows(rows), rows[measure.shifts].to_numpy(float)
    slopes = dict(zip(measure.shifts, measure.slopes(means, pure).T, strict=True))
    variance = sum(slopes[a] * slopes[b] * rows[f"{a} x {b}"] for a, b in product(slopes, slopes))
    shift, sigma = sum(slope * rows[name] for name, slope in slopes.items()), measure.sigma(pure)
    columns = {"mean_shift": shift, "mean_shift_mc_error": np.sqrt(np.maximum(variance, 0))}
    columns |= {"sigma": sigma, "shift_sigma": shift / sigma}
    if measure.is_distance:
        columns |= {"departure": distance(means, rows), "desi_angle": angle_from_desi(means, pure)}
    return pd.DataFrame(columns, rows.index)


def _reduce(cells: xr.Dataset, also: Sequence[str], measures: Iterable[Measure]) -> pd.DataFrame:
    """Each case's means, and as "a x b" the Monte Carlo covariance of the means of two shifts."""
    names, pairs, fitted = [*_MEANS], [("delta_w", "delta_w")], cells["w_mean"]
    for measure in measures:
        names += [form.format(p) for p in measure.parameters for form in ("{}_mean", "{}_std", "delta_{}")]
        names += ["w_wa_corr", "lcdm_sigma"] * (measure is PLANE)
        pairs += product(measure.shifts, measure.shifts)
    if "om_mean" in names:
        fitted = cells["om_mean"]
    values = cells[list(dict.fromkeys(names))]
    if "lcdm_sigma" in values:
        found = values["lcdm_sigma"]
        values = values.assign({f"over_{n}_sigma": (found > n).where(found.notnull()) for n in DEPARTURES})
    trials = fitted.count("trial")
    counts = values.count("trial")  # each variable's own, lest a gap in one pass for zeros
    means = values.sum("trial") / counts.where(counts > 0)
    for a, b in dict.fromkeys(pairs):
        count = counts[a]
        products = (values[a] * values[b]).sum("trial") - count * means[a] * means[b]
        means[f"{a} x {b}"] = products / (count * (count - 1)).where(count > 1)
    variance = means["delta_w x delta_w"]
    shares = {name: flag_share(cells, name) for name in FLAGS if name not in ("no_sample", "unfinished")}
    reduced = means.assign(trials=trials, delta_w_mc_error=np.sqrt(variance.clip(min=0))).assign(shares)
    reduced = reduced.merge(cells[["fom3", "pool_fraction", *also]]).compute(scheduler="threads")
    table = reduced.to_dataframe(dim_order=list(trials.dims)).reset_index()
    return table[table["trials"] > 0]
