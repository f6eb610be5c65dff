"""The report of a cube of scores: its sections, captions and tables."""

from collections.abc import Callable

import pandas as pd
import xarray as xr

from sweep.experiments.stored import analyses_of
from sweep.report.page import Block, Report, analyses_table
from sweep.report.rendering import Renderer
from sweep.report.score_figures import MOST_CURVES, MOST_ROWS, score_curves, score_ranking, score_reliability
from sweep.report.score_summary import summarize
from sweep.scoring.probabilities import design_of, reliability
from sweep.scoring.ranking import curves, leaderboard, metric_quality
from sweep.scoring.shifts import differences, shifts, usual_threshold


def scores_report(cube: xr.DataTree, picture: Renderer, analysis: str | None) -> Report:
    """The leaderboards or, without true classes, the shifts; and the curves against threshold.

    The text and tables cover every analysis, and so do the figures unless one `analysis` is named.
    """

    def under_each(table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
        parts = {
            name: table(name).drop(columns="analysis", errors="ignore") for name in cube.indexes["analysis"]
        }
        return pd.concat(parts, names=["analysis"]).reset_index(0)

    summary = summarize(cube)
    truth, count = design_of(cube)["counts"] is not None, cube.sizes["classifier"]
    first: list[Block] = [summary.setting, *summary.tables, *summary.legend]
    reduce = curves if truth else shifts
    tables = {"curves": under_each(lambda name: reduce(cube, analysis=name).to_dataframe().reset_index())}
    if truth:
        caption = "Thick bars are the Monte Carlo error; thin bars add the error from the finite pool."
        caption += f" The best {MOST_ROWS} classifiers are shown." * (count > MOST_ROWS)
        first.append(picture("leaderboard", score_ranking(cube, analysis=analysis), caption))
        tables["leaderboard"] = under_each(lambda name: leaderboard(cube, analysis=name).reset_index())
        tables["metric_quality"] = under_each(lambda name: metric_quality(cube, analysis=name).reset_index())
        tables["reliability"] = reliability(cube)
        caption = "Calibration, with binomial errors. BEAMS forgives odds that are all wrong by one factor, "
        first.append(picture("reliability", score_reliability(cube), caption + "but not overconfidence."))
        caption = (
            "Means over trials. Bands hold the Monte Carlo and finite-pool errors together. Large markers "
            "are the leaderboard's thresholds, and the panels are framed round the optima."
        )
    else:
        pairs = under_each(lambda name: differences(cube, analysis=name))
        tables["differences"] = pairs.assign(threshold=usual_threshold(cube))
        caption = "Shifts from the classifiers' consensus, in bands of bootstrap errors. They are not biases."
    caption += " The thresholds are one step apart, and a curve ends where too few objects are selected."
    caption += f" {MOST_CURVES} of the {count} classifiers are shown." * (count > MOST_CURVES)
    analyses = analyses_of(cube.attrs)
    sections: dict[str, list[Block]] = {
        "Leaderboard" if truth else "Shifts between classifiers": first,
        "Against threshold": [picture("curves", score_curves(cube, analysis=analysis), caption)],
        "The analyses": [analyses_table(analyses, only_changes=True), analyses_table(analyses)],
    }
    return Report("What these classifiers do to w", summary.findings, summary.cautions, sections, tables)
