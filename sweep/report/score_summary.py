"""A scores cube in words and tables, which the terminal and the report both show."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from sweep.display import NO_VALUE, Table, counted, listed, number, with_error
from sweep.experiments.stored import analyses_of
from sweep.metrics import flags
from sweep.metrics.selections import analysis_names
from sweep.scoring.probabilities import USUAL_METRICS, design_of
from sweep.scoring.ranking import COVERAGE, floor, leaderboard, metric_quality
from sweep.scoring.response import W_DOUBT, hidden_bias
from sweep.scoring.shifts import NOT_BIASES, differences, shifts, usual_threshold

#: A winner is called clear if it is best in this share of replicates.
_CLEAR = 0.95
_MOST_PAIRS = 45
_METRICS = {name: label for name, (label, _) in USUAL_METRICS.items()} | {"fom3": "FoM3"}


class Summary(NamedTuple):
    """What was done, what was found, the tables and how to read them, and what bears on trusting it all."""

    setting: str
    findings: list[str]
    tables: list[Table]
    legend: list[str]
    cautions: list[str]


def summarize(cube: xr.DataTree) -> Summary:
    """Describe the finished trials of a scores cube, under each of its analyses."""
    design, trials = design_of(cube), int(cube["done"].sum())
    anchor = f"an anchor of {design['anchor_size']:,}" if design["anchor_size"] else "no anchor"
    summary = (_without_truth if design["counts"] is None else _with_truth)(cube, design, trials, anchor)
    if design["emulated"]:
        summary.cautions.append(
            "The pool is emulated: its objects come from a statistical model, not from fits."
        )
    if names := w0wa_analyses(cube):
        in_plane = (
            " The RMSE is of w0 and wa together, in the metric of the true Ia's posterior, and scaled so "
            "that the true Ia give their width in w0."
        )
        summary.legend.append(f"Under {listed(names)}, w is w0." + in_plane * (design["counts"] is not None))
    marks = "".join(row[-1] for table in summary.tables if not table.header[-1] for row in table.rows)
    summary.legend.extend(
        f"{mark} {meaning}" for mark, (_, meaning) in flags.WARNINGS.items() if mark in marks
    )
    return summary


def leading_first(cube: xr.DataTree) -> list[str]:
    """A scores cube's analyses, with those that use BEAMS, as surveys do, ahead of the others."""
    analyses = analyses_of(cube.attrs)
    return sorted(analysis_names(cube), key=lambda name: not analyses[name].beams)


def w0wa_analyses(cube: xr.DataTree) -> list[str]:
    """Those of a scores cube's analyses whose RMSE is in the (w0, wa) plane, and whose w is w0."""
    return [name for name in analysis_names(cube) if analyses_of(cube.attrs)[name].model == "w0wa"]


def robust_leaderboard(cube: xr.DataTree, analysis: str) -> pd.DataFrame:
    """`leaderboard` by `robust_rmse`, under the plain columns' names; those become `plain_rank` and so on."""
    board = leaderboard(cube, analysis=analysis)
    names = {
        name: name.removeprefix("robust_").replace("best", "rmse")
        for name in board
        if name.startswith("robust_")
    }
    names["robust_chance_best"] = "chance_best"
    names = {old: new for old, new in names.items() if not old.startswith("robust_rmse") or "fom3" in old}
    plain = {new: f"plain_{new}" for new in names.values()}
    return board.rename(columns=plain | names).sort_values("rank", kind="stable")


def _table(caption: str, rows: list[dict[str, str]]) -> Table:
    return Table(caption, list(rows[0]), [list(row.values()) for row in rows])


def _with_truth(cube: xr.DataTree, design: dict[str, Any], trials: int, anchor: str) -> Summary:
    boards = {name: robust_leaderboard(cube, name) for name in leading_first(cube)}
    ia, total = design["counts"]["Ia"], sum(design["counts"].values())
    setting = (
        f"{design['pool']}: {counted(trials, 'trial')} of {ia:,.0f} Ia and {total - ia:,.0f} other objects, "
        f"drawn from {design['scored']:,} scored, with {anchor}."
    )
    tables = [
        _table(
            f"Under the {name} analysis (the true Ia give {floor(cube, analysis=name):.4f})",
            [_by_cosmology(row, name in w0wa_analyses(cube)) for _, row in board.iterrows()],
        )
        for name, board in boards.items()
    ]
    by_fom3 = next(iter(boards.values())).sort_values("fom3_rank", kind="stable")
    caption = "By FoM3, with the RMSE at its threshold under each analysis"
    tables.append(_table(caption, [_by_fom3(row, boards) for _, row in by_fom3.iterrows()]))
    tables.append(
        _table("By the usual metrics of probabilities", [_by_metrics(row) for _, row in by_fom3.iterrows()])
    )
    quality = {name: metric_quality(cube, analysis=name) for name in boards if len(by_fom3) > 1}
    if rows := [_as_proxy(name, row) for name, table in quality.items() for _, row in table.iterrows()]:
        tables.append(replace(_table("How well each metric predicts the ranking by RMSE", rows), labels=3))
    legend = [
        "RMSE is sqrt(mean(shift^2 + width^2)) of w, and lower is better. "
        "Shifts are from the true Ia of the same draw, under the same analysis.",
        "The response is the share of a change in the true w that the measured w follows. If it is clearly "
        f"not 1, the RMSE includes the bias that is left if the true w is {W_DOUBT:g} from the simulation's.",
        "More trials shrink the Monte Carlo (MC) error; only more scored objects shrink the pool error. "
        "Under both, P(best) is the chance of coming first, and brackets hold the best threshold "
        f"{COVERAGE:.0%} of the time.",
    ]
    if any(analyses_of(cube.attrs)[name].beams for name in boards):
        legend.insert(
            2, "Under BEAMS, a width clearly below the true Ia's is overconfident, and adds to the RMSE."
        )
    cautions, every = list(design["notes"]), pd.concat(boards.values())
    if unranked := list(every.index[every["rank"].isna()].unique()):
        cautions.append(
            f"Not ranked, for selecting too few objects at every threshold: {', '.join(unranked)}."
        )
    ends = {design["thresholds"][0], design["thresholds"][-1]} - {0, 1, usual_threshold(cube)}
    for column, whose in (("threshold", "The"), ("fom3_threshold", "FoM3's")):
        if at_end := list(every.index[every[column].isin(ends)].unique()):
            cautions.append(
                f"{whose} best threshold of {', '.join(at_end)} is the first or last that was tried; "
                "one beyond may do better (--threshold)."
            )
    findings = [*_agreement(boards), *(_winner(board, name) for name, board in boards.items())]
    findings += _assuming(boards)
    findings += [
        text for name, table in list(quality.items())[:1] for text in _best_proxy(table, boards[name], name)
    ]
    return Summary(setting, findings, tables, legend, cautions)


def _contenders(board: pd.DataFrame) -> list[str]:
    """The fewest classifiers among which the best is sure to be: all, if the errors are unknown."""
    ranked = board.dropna(subset="rank").sort_values("chance_best", ascending=False, kind="stable")
    needed = ~(ranked["chance_best"].cumsum().shift(fill_value=0) >= _CLEAR)
    return list(ranked[needed | (ranked["rank"] == 1)].sort_values("rank", kind="stable").index)


def _assuming(boards: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """The classifiers that look better on this simulation than they are."""
    worst: dict[str, tuple[float, str]] = {}
    for analysis, board in boards.items():
        bias = hidden_bias(board["plain_response"], board["plain_response_error"])
        for name, row in board[bias > board["plain_rmse"] / 4].iterrows():
            worst[str(name)] = min(worst.get(str(name), (9, "")), (row["plain_response"], analysis))
    if worst:
        each = (f"{name} ({share:.0%}, under {analysis})" for name, (share, analysis) in worst.items())
        yield (
            "At the threshold that suits this simulation best, w does not follow the true w fully for "
            f"{listed(each)}. A classifier that judges by distance from one cosmology assumes the answer."
        )


def _best_proxy(quality: pd.DataFrame, board: pd.DataFrame, analysis: str) -> Iterator[str]:
    known = quality["rank_correlation"].dropna()
    if len(known) and len(_contenders(board)) < board["rank"].count():
        each = listed(f"{_METRICS[name]} {number(value, '.2f')}" for name, value in known.items())
        yield (
            f"Under the {analysis} analysis, the usual metrics' rank correlations with this order, over only "
            f"{counted(board['rank'].count(), 'classifier')}, are: {each}."
        )


def _by_metrics(row: pd.Series) -> dict[str, str]:
    return {"classifier": str(row.name)} | {
        _METRICS[name]: number(row[name], ".4f") for name in USUAL_METRICS
    }


def _as_proxy(analysis: str, row: pd.Series) -> dict[str, str]:
    return {
        "analysis": analysis,
        "metric": _METRICS[str(row.name)],
        "its choice": str(row["choice"]),
        "RMSE over the best": number(row["loss"], "+.1%"),
        "rank correlation": number(row["rank_correlation"], ".2f"),
    }


def _agreement(boards: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """Whether one classifier is clearly best under every analysis."""
    winners = defaultdict(list)
    for analysis, board in boards.items():
        if len(board) > 1 and len(contenders := _contenders(board)) == 1:
            winners[contenders[0]].append(analysis)
    if len(winners) > 1:
        places = "; ".join(f"{name} under {listed(under)}" for name, under in winners.items())
        yield f"First place depends on the analysis: {places}."
    elif len(boards) > 1 and list(winners.values()) == [list(boards)]:
        yield f"First under all {len(boards)} analyses ({listed(boards)}): {listed(winners)}."


def _winner(board: pd.DataFrame, analysis: str) -> str:
    ranked = board.dropna(subset="rank")
    if ranked.empty:
        return f"Under the {analysis} analysis, no classifier selects enough objects to be ranked."
    best = ranked.iloc[0]
    if len(contenders := _contenders(board)) > 1:
        low, high = ranked["rmse"][contenders].agg(["min", "max"])
        return (
            f"Under the {analysis} analysis there is no winner: {listed(contenders)} cannot be told apart, "
            f"with an RMSE of {low:.4f}{f' to {high:.4f}' * (f'{low:.4f}' != f'{high:.4f}')}."
        )
    where = f"at a threshold of {best['threshold']:g}" if best["threshold"] else "with no threshold"
    text = f"Under the {analysis} analysis, {best.name} does best {where}, with an RMSE of {best['rmse']:.4f}"
    text += "".join(f". There {meaning}" for rule, meaning in flags.WARNINGS.values() if rule(best))
    choice = best if best["fom3_rank"] == 1 else ranked.loc[ranked["fom3_rank"].idxmin()]
    if choice.name == best.name and best["threshold"] in (0, choice["fom3_threshold"]):
        return f"{text}. FoM3 makes the same choice."
    return (
        f"{text}. FoM3 would choose {choice.name} at {choice['fom3_threshold']:g}, "
        f"which gives {number(choice['rmse_at_fom3_threshold'], '.4f')}."
    )


def _ranked(row: pd.Series, label: str, figure: str, prefix: str = "") -> dict[str, str]:
    """The columns of a ranking by one figure of merit."""
    best, low, high = (row[f"{prefix}threshold{end}"] for end in ("", "_low", "_high"))
    errors = {label: "", "MC": "_mc_error", "pool": "_pool_error"}
    return {
        "classifier": str(row.name),
        "rank": number(row[f"{prefix}rank"], ".0f"),
        **{name: number(row[figure + end], ".4f") for name, end in errors.items()},
        "P(best)": number(row[f"{prefix}chance_best"], ".0%"),
        "threshold": number(best, "g") + (f" [{low:g}-{high:g}]" if low < high else ""),
    }


def _by_cosmology(row: pd.Series, in_plane: bool) -> dict[str, str]:
    shift = number(row["delta_w"], "+.4f")
    return _ranked(row, "RMSE", "rmse") | {
        **(
            {"shift in w0": shift, "in wa": number(row["delta_wa"], "+.3f")} if in_plane else {"shift": shift}
        ),
        "width": number(row["w_std"], ".4f"),
        "response": number(row["response"], ".2f"),
        "FoM3 rank": number(row["fom3_rank"], ".0f"),
        "": flags.marks(row),
    }


def _by_fom3(row: pd.Series, boards: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    there = {name: board["rmse_at_fom3_threshold"][row.name] for name, board in boards.items()}
    return _ranked(row, "FoM3", "fom3_best", "fom3_") | {
        f"RMSE, {n}": number(x, ".4f") for n, x in there.items()
    }


def _without_truth(cube: xr.DataTree, design: dict[str, Any], trials: int, anchor: str) -> Summary:
    setting = (
        f"{design['pool']}: {design['scored']:,} scored objects without true classes, {anchor}, "
        f"and {counted(trials, 'bootstrap resample')}."
    )
    usual, findings, tables = usual_threshold(cube), [], []
    for analysis in cube.indexes["analysis"]:
        cases = shifts(cube, analysis=analysis).to_dataframe().reset_index()
        at_usual = cases[cases["threshold"] == usual]
        pairs, enough = differences(cube, analysis=analysis), at_usual["classifier"][at_usual["eligible"]]
        pairs = pairs[pairs["classifier"].isin(enough) & pairs["other"].isin(enough)]
        pairs = pairs.sort_values("difference", key=abs, ascending=False, kind="stable")
        lines = [(a, b, with_error(gap, error, 4)) for a, b, gap, error in pairs[:_MOST_PAIRS].to_numpy()]
        moves = cases[cases["eligible"] & (cases["threshold_shift"].abs() > 0)]
        moves = moves.sort_values("threshold_shift", key=abs, ascending=False, kind="stable")
        largest = {
            row.classifier: (
                with_error(row.threshold_shift, row.threshold_shift_error, 4),
                f"{row.threshold:g}",
            )
            for row in moves.drop_duplicates("classifier").itertuples()
        }

        width = number(at_usual["w_std"].median(), ".3f")
        text = f"Under the {analysis} analysis, the posterior of w has a width of about {width}."
        for first, other, gap in lines[:1]:
            text += f" At {usual:g}, {first} and {other} are furthest apart: {gap}."
        for name, (move, threshold) in list(largest.items())[:1]:
            text += f" The threshold moves w most for {name}: {move} from {usual:g} to {threshold}."
        findings.append(text)
        where = f"the {analysis} analysis, at a threshold of {usual:g}"
        tables.append(_table(f"Under {where}", [_by_shift(row, largest) for _, row in at_usual.iterrows()]))
        caption = f"Pairs under {where}" + f" (the {_MOST_PAIRS} furthest apart)" * (len(pairs) > _MOST_PAIRS)
        tables.append(Table(caption, ("classifier", "less", "difference in w"), lines, labels=2))
    legend = [
        "The shift is from the objects whose mean probability is at least 0.5. The largest move is over "
        f"all thresholds, from the same classifier at {usual:g}. Errors are bootstrap standard deviations.",
    ]
    cautions = list(design["notes"])
    if design["has_distances"]:
        cautions.append(
            "The table's own distances are used, without a covariance, so w is not a published value."
        )
    elif not design["corrected"]:
        cautions.append("No bias correction is applied, so w itself is off; only its shifts are meaningful.")
    return Summary(setting, [*findings, NOT_BIASES], tables, legend, cautions)


def _by_shift(row: pd.Series, largest: Mapping[str, tuple[str, str]]) -> dict[str, str]:
    move, threshold = largest.get(row["classifier"], (NO_VALUE, NO_VALUE))
    return {
        "classifier": str(row["classifier"]),
        "selected": f"{row['selected']:.0f}",
        "w": number(row["w_mean"], ".4f"),
        "width": number(row["w_std"], ".4f"),
        "shift": with_error(row["delta_w"], row["delta_w_error"], 4),
        "largest move": move,
        "at": threshold,
        "": flags.marks(row),
    }
