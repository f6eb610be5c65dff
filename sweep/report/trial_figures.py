"""Figures that take more trials than the paper could afford."""
# ruff: noqa: RUF001

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sweep import metrics
from sweep.metrics.reduction import Cube, Reduction
from sweep.report import marks, shown
from sweep.report.style import GREY, log_axis, styled

_MOST_RATES = 40
_BAND = "#E4E4E4"


@styled
def shifts(cube: Cube, *, sample_size: int | None = None) -> Figure:
    """Each class's mean shift in w against its rate and FoM3, in units of the pure sample's width.

    Bars are 95% intervals from the Monte Carlo and pool errors. A class's budget is where its line
    leaves the grey band. Hollow points have trials at the prior's edge, and no line leads to them.
    """
    reduction = Reduction.of(cube)
    slabs = shown.by_survey(reduction, reduction.table, sample_size)
    if not slabs:
        return marks.notice(marks.NO_TRIAL)
    names = ["delta_w", "delta_w_low", "delta_w_high"]
    drawn = {}
    for survey, rows in slabs.items():
        drawn[survey] = shown.legible(rows, _MOST_RATES).copy()
        drawn[survey][names] /= rows["w_std"].iloc[0]
    every = pd.concat(drawn.values())
    near = every.loc[every["delta_w"].abs() <= marks.FARTHEST, names].to_numpy(float)
    limits = marks.padded([-1.2, 1.2, *near.clip(-1.1 * marks.FARTHEST, 1.1 * marks.FARTHEST).ravel()], 0.04)

    figure, stacks = marks.survey_panels(len(slabs), (2.9,))
    look = marks.cube_looks(reduction)
    for (axes,), (survey, rows) in zip(stacks, drawn.items(), strict=True):
        axes.set_title(marks.slab_title(reduction, slabs[survey], rows))
        if rows.empty:
            marks.leave_empty([axes], marks.NO_CONTAMINANT)
            continue
        groups, classes = rows.groupby("rate")["fom3"].first(), rows.groupby("contaminant", sort=False)
        x = np.log10(groups.index.to_numpy())
        span = np.ptp(x) or 1.0
        axes.set(xlim=(x[0] - 0.12 * span, x[-1] + 0.12 * span), ylim=limits)
        # Classes at one rate stand side by side, so that their bars do not hide each other.
        step = span * min(0.03, 0.2 / len(classes), 0.7 / (x.size * len(classes)))
        axes.axhspan(-1, 1, color=_BAND, linewidth=0, zorder=0)
        axes.axhspan(-0.5, 0.5, color="#CFCFCF", linewidth=0, zorder=0)
        for number, (name, block) in enumerate(classes):
            places = np.log10(block["rate"].to_numpy()) + (number - (len(classes) - 1) / 2) * step
            mean, low, high = block[names].to_numpy().T
            sound = (block["at_prior_edge"] == 0).to_numpy()
            joined = np.where(sound & (mean >= limits[0]) & (mean <= limits[1]), mean, np.nan)
            axes.plot(places, joined, color=look[name].color, linewidth=1)
            marks.draw_points(axes, "y", places, mean, [(low, high)], look[name], sound)
        ticks = _apart(x, span / 7)
        axes.set_xticks(
            x[ticks], [f"{shown.rate_name(r)}\n{fom:.3f}" for r, fom in groups.iloc[ticks].items()]
        )
        axes.set(xlabel="contamination rate and FoM₃", ylabel="mean shift in w (σ)")
    band = {"within 0.5 σ and 1 σ": Patch(facecolor="#CFCFCF", edgecolor=_BAND, linewidth=3)}
    marks.class_legend(figure, reduction, drawn.values(), **band)
    return figure


def _apart(positions: np.ndarray, gap: float) -> list[int]:
    """Indices of ascending positions that are at least `gap` apart."""
    kept = [0]
    for number, position in enumerate(positions):
        if position - positions[kept[-1]] >= gap:
            kept.append(number)
    return kept


@styled
def convergence(cube: Cube, *, sample_size: int | None = None) -> Figure:
    """The Monte Carlo error of each class's mean shift against the number of trials, beside its pool error.

    The rate is the highest at which the survey has the most classes.
    """
    reduction = Reduction.of(cube)
    slabs = shown.by_survey(reduction, reduction.table, sample_size)
    if not any(rows["trials"].max() > 1 for rows in slabs.values()):
        return marks.notice("The Monte Carlo error needs at least two trials.")
    table, look = metrics.convergence(reduction), marks.cube_looks(reduction)
    drawn = {survey: shown.legible(shown.telling_rate(rows)) for survey, rows in slabs.items()}
    figure, stacks = marks.survey_panels(len(slabs), (2.4,))
    for (axes,), (survey, rows) in zip(stacks, drawn.items(), strict=True):
        size, trials = slabs[survey]["sample_size"].iloc[0], slabs[survey]["trials"].max()
        rate = "".join(f", {shown.rate_name(rate)} contamination" for rate in rows["rate"][:1])
        axes.set_title(f"{marks.survey_title(reduction, survey)}, N = {size}{rate}")
        if trials < 2:
            marks.leave_empty([axes], "Only one trial")
            continue
        # The scatter of fewer than five trials says little.
        slab = table[(table["survey"] == survey) & (table["sample_size"] == size)]
        slab = slab[slab["trials"] >= (5 if trials > 5 else 2)]
        mixed = slab[slab["rate"].isin(rows["rate"]) & slab["contaminant"].isin(rows["contaminant"])]
        floor = slab[slab["classifier"] == "redrawn"]
        for name, curve in mixed.groupby("contaminant", sort=False):
            axes.plot(curve["trials"], curve["mc_error"], markersize=3, linewidth=0.9, **look[name]._asdict())
            axes.axhline(curve["pool_error"].iloc[0], color=look[name].color, linestyle="--", linewidth=0.8)
        axes.plot(floor["trials"], floor["mc_error"], color="black", linestyle=":", marker=".")
        errors = [*mixed["mc_error"], *mixed["pool_error"], *floor["mc_error"]]
        axes.set(xlim=(slab["trials"].min() / 1.3, trials * 1.3), ylim=marks.log_padded(errors))
        axes.set(xlabel="trials", ylabel="standard error of the mean shift in w")
        log_axis(axes, "x")
        log_axis(axes, "y")
    lines = {
        "Monte Carlo": Line2D([], [], color=GREY),
        "finite pool": Line2D([], [], color=GREY, linestyle="--"),
        "redrawn": Line2D([], [], color="black", linestyle=":"),
    }
    marks.class_legend(figure, reduction, drawn.values(), **lines)
    return figure
