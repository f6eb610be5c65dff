"""Whether the pure sample, from which every shift is measured, itself recovers the simulation's truth."""

import json

import numpy as np
import pandas as pd

from sweep.errors import SweepError
from sweep.experiments.contamination import BASELINES
from sweep.kernels.standardization.standardize import BETA_START
from sweep.metrics.reduction import Cube, Reduction
from sweep.metrics.summary import CASE_SET
from sweep.pools.true_cosmology import find_cosmology
from sweep.spec import Cosmology

#: A pure sample is biased if w is off by this share of its width, or beta by this share of itself.
_W_SIGMAS, _BETA_SHARE = 0.5, 0.1


def pure_samples(cube: Cube) -> pd.DataFrame:
    """Each pure sample's means over trials, beside the truth.

    Returns
    -------
    pandas.DataFrame
        `survey`, `sample_size`, `analysis`; `w_mean` and `w_std`; `w_true`, from the pool's true distances or
        its `true_cosmology`, or else NaN; `beta`, NaN unless it is fitted; `beta_true`, the pool's or else
        the usual 3.1; `w_biased`, if w is off by over half its width, and `beta_biased`, if beta is by over a
        tenth. Both also need three Monte Carlo errors.
    """
    reduction = Reduction.of(cube)
    table = reduction.means.loc[reduction.means["classifier"] == "perfect", [*CASE_SET, "w_mean", "w_std"]]
    table = table.reset_index(drop=True)
    cells = reduction.cube[BASELINES].to_dataset()[["w_mean", "beta"]].isel(classifier=0, drop=True)
    if "analysis" not in cells.dims:
        cells = cells.drop_vars("analysis", errors="ignore").expand_dims(analysis=list(reduction.analyses))
    count = cells.count("trial")
    means = cells.sum("trial") / count.where(count > 0)
    squares = ((cells**2).sum("trial") - count * means**2).clip(min=0)
    variances = squares / (count * (count - 1)).where(count > 1)
    reduced = variances.assign(mean_beta=means["beta"]).compute(scheduler="threads")
    found = table[CASE_SET].join(reduced.to_dataframe(dim_order=CASE_SET), on=CASE_SET)
    table["beta"], errors = found["mean_beta"], np.sqrt(found[["w_mean", "beta"]])

    truths = {survey: _truth(reduction, survey) for survey in table["survey"].unique()}
    for number, name in enumerate(("w_true", "beta_true")):
        table[name] = np.array([truths[survey][number] for survey in table["survey"]], float)
    fitted = [
        reduction.analyses[analysis].beta == "fit" and not reduction.pools[survey]["has_distances"]
        for survey, analysis in zip(table["survey"], table["analysis"], strict=True)
    ]
    table["beta"] = table["beta"].where(np.array(fitted, bool))
    w_off, beta_off = (table["w_mean"] - table["w_true"]).abs(), (table["beta"] - table["beta_true"]).abs()
    return table.assign(
        w_biased=(w_off > _W_SIGMAS * table["w_std"]) & (w_off > 3 * errors["w_mean"]),
        beta_biased=(beta_off > _BETA_SHARE * table["beta_true"]) & (beta_off > 3 * errors["beta"]),
    )


def _truth(reduction: Reduction, survey: str) -> tuple[float, float]:
    """The w and beta that a survey was simulated with."""
    description = reduction.pools[survey]
    if description["emulated"]:
        return Cosmology().w, BETA_START
    stated = json.loads(reduction.cube.attrs["spec"])["surveys"][survey]["true_cosmology"]
    pool, names = reduction.sweep.columns(survey), ("z", "z_hel", "mu_true", "beta_true")
    objects = pd.DataFrame({name: pool[name] for name in set(pool) & set(names)}).reindex(columns=names)
    objects = objects.iloc[description["anchor_size"] :]
    try:
        truth = find_cosmology(objects, stated and Cosmology(**stated))
    except SweepError:  # the true distances follow no cosmology
        truth = None
    betas = objects["beta_true"][objects["beta_true"] > 0]
    return truth.w if truth else np.nan, betas.median() if len(betas) else BETA_START
