"""The figures for a cube of scores."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sweep.experiments.stored import choose_analysis, choose_label
from sweep.metrics.selections import as_tree
from sweep.report import panels
from sweep.report.score_summary import leading_first, robust_leaderboard, w0wa_analyses
from sweep.report.style import GREY, PAGE_WIDTH, Look, key, literal, looks, styled
from sweep.scoring.probabilities import design_of, reliability
from sweep.scoring.ranking import curves, floor
from sweep.scoring.shifts import shifts

#: More curves than this cannot be told apart; the tables have them all.
MOST_CURVES = 10
MOST_ROWS = 40
_LABELS = {
    "delta_w": "shift in w",
    "w_std": "width of the posterior",
    "rmse": "RMSE of w",
    "fom3": "FoM₃",
    "response": "response to the true w",
    "selected": "objects selected",
    "n_cut": "outliers cut",
}
_W0WA_LABELS = {"delta_w": "shift in w0", "w_std": "width in w0", "rmse": "RMSE in (w0, wa)"}
_TRUE_IA: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 0.9}
_AT_FOM3: dict[str, Any] = {"linestyle": "none", "marker": "|", "markersize": 6, "markeredgewidth": 1.3}
_BEST: dict[str, Any] = {"markersize": 7, "markeredgecolor": "black", "markeredgewidth": 0.7, "zorder": 4}
#: The leaderboard's column for the threshold that each quantity chooses.
_CHOSEN = {"rmse": "threshold", "fom3": "fom3_threshold"}
#: A panel frames the part of each curve that is within this factor of its optimum.
_NEAR_OPTIMUM = 1.25


@styled
def score_ranking(cube: xr.DataTree, *, analysis: str | None = None, ax: Axes | None = None) -> Figure:
    """Each classifier's RMSE of w at its best threshold and at FoM3's, with a panel for each analysis.

    Unless one `analysis` is named, a last panel has the classifiers' best FoM3.
    """
    cube = as_tree(cube)
    boards = {name: robust_leaderboard(cube, name) for name in _analyses(cube, analysis)}
    first = next(iter(boards.values()))
    names, look = list(first.index[:MOST_ROWS]), looks(cube.indexes["classifier"])
    drawn = [
        *((name, board, "rmse") for name, board in boards.items()),
        *[("", first, "fom3_best")] * (not analysis),
    ]
    figure, stacks = panels.stacks(len(drawn), [0.2 + 0.26 * len(names)], 4, ax, "analysis")
    for order, ((axes,), (name, board, column)) in enumerate(zip(stacks, drawn, strict=True)):
        for y, row in enumerate(board.loc[names].to_dict("records")):
            own, x, monte_carlo = look[names[y]], row[column], row[f"{column}_mc_error"]
            both = np.hypot(monte_carlo, row[f"{column}_pool_error"])
            axes.errorbar(x, y, xerr=both, linewidth=0.8, capsize=2, **own._asdict())
            axes.errorbar(x, y, xerr=monte_carlo, elinewidth=2.5, color=own.color)
            if column == "rmse":
                axes.plot(row["rmse_at_fom3_threshold"], y - 0.3, color=own.color, **_AT_FOM3)
        axes.locator_params(axis="x", nbins=3)
        axes.set_yticks(range(len(names)), [literal(each) * (order % 4 == 0) for each in names])
        axes.set(ylim=(len(names) - 0.5, -0.7), title="before any analysis", xlabel="best FoM₃")
        if column == "rmse":
            axes.axvline(floor(cube, analysis=name), **_TRUE_IA)
            axes.set(title=f"{literal(name)} analysis", xlabel=_label(cube, name, "rmse"))
            _frame(axes, "x", [max(axes.dataLim.x0, axes.dataLim.minposx), axes.dataLim.x1], positive=True)
    entries = [
        ("at the leaderboard's threshold", key(Look(GREY, "o"))),
        ("at FoM₃'s threshold", Line2D([], [], color=GREY, **_AT_FOM3)),
        ("true Ia", Line2D([], [], **_TRUE_IA)),
    ]
    panels.add_legend(figure, entries, ax)
    return figure


@styled
def score_curves(
    cube: xr.DataTree, *, analysis: str | None = None, quantity: str | None = None, ax: Axes | None = None
) -> Figure:
    """Curves against threshold, with a column for each analysis and a row for each quantity.

    The quantities are `delta_w`, `w_std` and either `response`, `rmse` and `fom3` or, without true classes,
    `selected` and `n_cut`. With true classes, each panel frames the thresholds near the classifiers' optima.
    """
    cube = as_tree(cube)
    analyses, truth = _analyses(cube, analysis), design_of(cube)["counts"] is not None
    reduced = [(curves if truth else shifts)(cube, analysis=name) for name in analyses]
    if truth:  # as the leaderboards that people read, which count a poor response
        ends = "", "_mc_error", "_pool_error"
        reduced = [each.assign({f"rmse{end}": each[f"robust_rmse{end}"] for end in ends}) for each in reduced]
    boards = {name: robust_leaderboard(cube, name) for name in analyses if truth}
    ordered = boards[analyses[0]].index if truth else cube.indexes["classifier"]
    names, look = list(ordered[:MOST_CURVES]), looks(cube.indexes["classifier"])
    quantities = [name for name in _LABELS if name in reduced[0]]
    if quantity:
        quantities = [choose_label("quantity", quantity, quantities)]
    else:
        quantities = ["delta_w", "w_std", *(("response", "rmse", "fom3") if truth else ("selected", "n_cut"))]
    figure, stacks = panels.stacks(len(analyses), [1.45] * len(quantities), 4, ax, "analysis= and quantity")
    if ax is None:
        figure.set_figwidth(max(figure.get_figwidth(), PAGE_WIDTH / 3 * min(len(analyses), 4)))

    thresholds = cube.indexes["threshold"]
    ticks = np.arange(len(thresholds))[:: -(-len(thresholds) // (12 if len(analyses) < 3 else 7))]
    for stack, name, cases in zip(stacks, analyses, reduced, strict=True):
        cases = cases.sel(classifier=names)
        stack[0].set_title(f"{literal(name)} analysis")
        stack[-1].set_xlabel("threshold on P(Ia)")
        for axes, each in zip(stack, quantities, strict=True):
            levels = {"delta_w": [0.0], "response": [1.0]}.get(each, [])
            levels += [floor(cube, analysis=name)] if truth and each in ("w_std", "rmse") else []
            for level in levels:
                axes.axhline(level, **_TRUE_IA)
            if truth and each not in ("selected", "n_cut", "response"):
                loss = (1 / cases["fom3"].clip(min=1e-9) if each == "fom3" else cases["rmse"]).where(
                    cases["eligible"]
                )
                near = cases[each].where(loss <= _NEAR_OPTIMUM * loss.fillna(np.inf).min("threshold"))
                _frame(axes, "y", [*near.to_numpy().ravel(), *levels], positive=each in ("w_std", "rmse"))
            if each == "response":
                shown = cases[each].where(cases["eligible"]).clip(0, 1.3).to_numpy().ravel()
                _frame(axes, "y", [*shown, 0.95, 1.05], positive=False)
            for classifier in names:
                case, own = cases.sel(classifier=classifier), look[classifier]
                _draw_curve(axes, case, each, own)
                if truth and each in _CHOSEN:
                    at = np.flatnonzero(thresholds == boards[name].loc[classifier, _CHOSEN[each]])
                    axes.plot(at, case[each].to_numpy()[at], **own._asdict(), **_BEST)
            axes.set_xticks(ticks, [f"{thresholds[n]:.3g}" for n in ticks])
            axes.set(xlim=(-0.5, len(thresholds) - 0.5), ylabel=_label(cube, name, each))
    entries = [(literal(name), key(look[name], linestyle="-")) for name in names]
    panels.add_legend(
        figure, [*entries, ("true Ia" if truth else "consensus", Line2D([], [], **_TRUE_IA))], ax
    )
    return figure


@styled
def score_reliability(cube: xr.DataTree, *, ax: Axes | None = None) -> Figure:
    """The share of Ia against each classifier's probability. A calibrated one is on the diagonal."""
    cube = as_tree(cube)
    table, look = reliability(cube), looks(cube.indexes["classifier"])
    names = list(robust_leaderboard(cube, leading_first(cube)[0]).index[:MOST_CURVES])
    figure, ((axes,),) = panels.stacks(1, [2.6], 4, ax, "analysis")
    axes.plot([0, 1], [0, 1], **_TRUE_IA)
    for name in names:
        x, y, error = table[table["classifier"] == name][["probability", "ia_share", "error"]].to_numpy().T
        axes.errorbar(x, y, error, markersize=3, linewidth=0.9, **look[name]._asdict())
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), title="before any analysis")
    axes.set(xlabel="stated P(Ia)", ylabel="share that are Ia")
    entries = [(literal(name), key(look[name], linestyle="-")) for name in names]
    panels.add_legend(figure, [*entries, ("calibrated", Line2D([], [], **_TRUE_IA))], ax)
    return figure


def _label(cube: xr.DataTree, analysis: str, quantity: str) -> str:
    return (_LABELS | _W0WA_LABELS if analysis in w0wa_analyses(cube) else _LABELS)[quantity]


def _analyses(cube: xr.DataTree, analysis: str | None) -> list[str]:
    design_of(cube)  # refuses any other kind of cube
    known = leading_first(cube)
    return known if analysis is None else [choose_analysis(known, analysis)]


def _frame(axes: Axes, which: str, values: list[float], *, positive: bool) -> None:
    """Fit an axis to some values: in the logarithm if one poor classifier would flatten the good ones."""
    low, high = panels.padded(values, 0)
    if positive and 0 < 4 * low < high:
        panels.log_axis(axes, which, (0.9 * low, 1.1 * high))
    else:
        axes.set(**{f"{which}lim": panels.padded(values, 0.2 if which == "y" else 0.08)})


def _draw_curve(axes: Axes, case: xr.Dataset, quantity: str, look: Look) -> None:
    """One classifier's curve in a band of its whole error, over the thresholds that select enough."""
    y = case[quantity].where(case["eligible"]).to_numpy()
    errors = (f"{quantity}{end}" for end in ("_mc_error", "_pool_error", "_error"))
    error, x = np.sqrt(sum(case[each].to_numpy() ** 2 for each in errors if each in case)), np.arange(y.size)
    if not axes.get_autoscaley_on():  # the band of a point far off the scale would cover the panel
        low, high = axes.get_ylim()
        error = np.where(np.abs(y - y.clip(low, high)) < high - low, error, np.nan)
    axes.plot(x, y, markersize=3, markevery=-(-y.size // 25), **look._asdict())
    if y.size > 1:
        axes.fill_between(x, y - error, y + error, color=look.color, alpha=0.15, linewidth=0)
    else:
        axes.errorbar(x, y, error, color=look.color, linewidth=0.8)
