"""Which of a sweep's cases the terminal, the page and the figures show, and what they are called."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from sweep.display import listed, number
from sweep.experiments.stored import choose_label
from sweep.metrics import flags
from sweep.metrics.measures import Measure
from sweep.metrics.reduction import Reduction, contaminated, single_classes

Item = TypeVar("Item")

#: A shift of more than this many times the pure sample's width has run away, and is left off a linear scale.
FARTHEST = 10
_PAPER_SIZE = 3000
#: More than these would not be legible in a figure. The tables have all.
MOST_CLASSES, MOST_RATES, MOST_BASELINES = 11, 6, 8
#: A pool supplies a case well if it has this many real objects of the class, and a sample takes no more
#: than this share of them.
FEW_OBJECTS, MUCH_OF_CLASS = 30, 0.25
#: The columns of `CaseSet.rows` that keep a case out of the headline, the gravest first.
WEAKNESSES = ("runs_away", "borrowed", "unrealistic", "scarce")


@dataclass(frozen=True)
class CaseSet:
    """The cases of one survey, at one sample size, under one analysis.

    Attributes
    ----------
    rows
        Their rows in a table of `reduction`, the pure sample first, with a column for each of `WEAKNESSES`.
    """

    reduction: Reduction
    survey: str
    size: int
    analysis: str
    rows: pd.DataFrame

    @property
    def pool(self) -> dict[str, Any]:
        """What the cube records of the survey's pool."""
        return self.reduction.pools[self.survey]

    @property
    def name(self) -> str:
        """The survey's name, and whether its pool is emulated."""
        return survey_name(self.survey) + " (emulated pool)" * self.pool["emulated"]

    @property
    def pure(self) -> pd.Series:
        """The pure sample's row. Its `sigma` is the unit in which shifts are given."""
        return self.rows.iloc[0]

    @property
    def measure(self) -> Measure:
        """What the shift is under this analysis."""
        return self.reduction.measures[self.analysis]

    def part_of(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of another table that have this survey and size and, if it has that column, analysis."""
        chosen = (table["survey"] == self.survey) & (table["sample_size"] == self.size)
        return table[chosen & (table.get("analysis", self.analysis) == self.analysis)]

    def legible(self, most_rates: int = MOST_RATES) -> pd.DataFrame:
        """The contaminated cases, thinned to as many classes and rates as a figure can hold."""
        rows = contaminated(self.rows)
        classes, rates = rows["contaminant"].unique()[:MOST_CLASSES], sorted(rows["rate"].unique())
        return rows[rows["contaminant"].isin(classes) & rows["rate"].isin(evenly(rates, most_rates))]


def case_sets(
    reduction: Reduction,
    table: pd.DataFrame,
    sample_size: int | None = None,
    survey: str | None = None,
    analysis: str | None = None,
) -> dict[str, list[CaseSet]]:
    """For each survey that has a finished trial, its cases under each analysis, or only those named.

    The size is by default the nearest to the paper's that has contaminants.
    """
    index = reduction.cube.indexes
    for label, given, known in (
        ("sample_size", sample_size, index["sample_size"].tolist()),
        ("survey", survey and str(survey).lower(), index["survey"].tolist()),
        ("analysis", analysis, list(reduction.analyses)),
    ):
        if given is not None:
            table = table[table[label] == choose_label(label, given, known)]
    found = {}
    for name, rows in table.groupby("survey", sort=False):
        rows = _with_weaknesses(_at_usual_size(rows), reduction.pools[str(name)])
        size, parts = int(rows["sample_size"].iloc[0]), dict(list(rows.groupby("analysis")))
        found[str(name)] = [
            CaseSet(reduction, str(name), size, each, parts[each])
            for each in reduction.analyses
            if each in parts
        ]
    return found


def _at_usual_size(rows: pd.DataFrame) -> pd.DataFrame:
    """One survey's rows, at the size nearest the paper's that has contaminants."""
    sizes = (mixed if len(mixed := contaminated(rows)) else rows)["sample_size"]
    return rows[rows["sample_size"] == min(sizes, key=lambda size: abs(size - _PAPER_SIZE))]


def _with_weaknesses(rows: pd.DataFrame, pool: dict[str, Any]) -> pd.DataFrame:
    real = rows["real_objects"].where(rows["real_objects"] > 0)  # an emulated class has fewer than the pool
    taken = (rows["sample_size"] * (1 - rows["purity"]) / real).where(
        rows["classifier"].isna(), rows["pool_fraction"]
    )
    return rows.assign(
        runs_away=flags.is_doubtful(rows) | (rows["shift_sigma"].abs() > FARTHEST),
        borrowed=rows["contaminant"].isin(list(pool["borrowed"])),
        unrealistic=~rows["realistic"].astype(bool),
        scarce=(taken > MUCH_OF_CLASS) | (real < FEW_OBJECTS),
    )


def headline_cases(sets: Sequence[CaseSet]) -> list[pd.DataFrame]:
    """The cases that a survey's headline compares, the same under each of its analyses.

    They are the classes without a weakness, at the highest rate that has two. Where no rate has,
    the mildest weaknesses are admitted until one does.
    """
    mixed = [single_classes(cases.rows) for cases in sets]
    weak = pd.concat(mixed).groupby(["rate", "contaminant"])[list(WEAKNESSES)].any()
    if weak.empty:
        return mixed
    gravity = weak @ 2 ** np.arange(len(WEAKNESSES))[::-1]
    wanted = min(2, gravity.groupby("rate").size().max())
    needed = gravity.sort_values().groupby("rate").nth(wanted - 1).droplevel("contaminant")
    rate = needed.index[needed == needed.min()].max()
    classes = gravity[rate].index[gravity[rate] <= needed.min()]
    return [rows[(rows["rate"] == rate) & rows["contaminant"].isin(classes)] for rows in mixed]


def by_model(sets: Sequence[CaseSet]) -> dict[str, list[CaseSet]]:
    """One survey's case sets by their model. Shifts are compared only within one."""
    models = dict.fromkeys(cases.pure.model for cases in sets)
    return {model: [cases for cases in sets if cases.pure.model == model] for model in models}


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many of the items, spread from the first to the last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def survey_name(survey: str) -> str:
    """Labels are in lower case; the paper's two are acronyms."""
    return survey.upper() if survey in ("ddf", "wfd") else survey


def case_name(row: Any, spell: Callable[[str], str] = str) -> str:
    """A baseline's name, or a class and its rate."""
    if pd.isna(row.contaminant):
        return spell(row.classifier)
    return f"{spell(row.contaminant)} {rate_name(row.rate)}"


def constraints(measure: Measure, row: pd.Series) -> dict[str, str]:
    """A case's mean and width of each parameter that the shift is in, by the parameter's name."""
    return {
        name: f"{number(row[f'{each}_mean'], 'z.3f')} ± {row[f'{each}_std']:.3f}"
        for each, name in measure.parameters.items()
    }


def pure_constraint(cases: CaseSet) -> str:
    """Such as "w = -1.002 +- 0.040"."""
    return listed(f"{name} = {value}" for name, value in constraints(cases.measure, cases.pure).items())


def shifted(measures: Iterable[Measure]) -> str:
    """Such as "w", or "w or (w0, wa)"."""
    return listed(dict.fromkeys(measure.name for measure in measures), "or")


def rate_name(rate: float) -> str:
    """A rate on the cube's axis, in percent."""
    return f"{100 * rate:.4g}%"
