"""A survey's class proportions and mock classifiers, with their class names checked."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from sweep.errors import SweepError
from sweep.pools.builtin import builtin_survey
from sweep.pools.classes import known_class
from sweep.pools.pool import Pool
from sweep.spec import Survey

Number = TypeVar("Number", int, float)


def with_mixtures(pool: Pool, name: str, survey: Survey, present: Collection[str]) -> Pool:
    """Fill in a pool's `population`, `classifiers`, `submitted` and `borrowed`.

    `present` are the classes in the table before any cut.
    """
    population = {label: float(count) for label, count in pool.counts.items()}
    classifiers: dict[str, dict[str, float]] = {}
    submitted: dict[str, int] = {}
    borrowed: dict[str, str] = {}
    if survey.builtin:
        builtin = builtin_survey(name)
        population, borrowed = dict(builtin.population), dict(builtin.borrowed)
        classifiers = {label: dict(rates) for label, rates in builtin.classifiers.items()}
        # These counts are on the scale of the built-in population, and mean nothing beside another.
        submitted = dict(builtin.submitted) if survey.population is None else {}

    where = f"surveys.{name}"
    if survey.population is not None:
        population = _named(survey.population, present, f"{where}.population")
        if not any(population.get(label) for label in present):
            raise SweepError(f"{where}.population gives no weight to any class in the pool")
    submitted |= _named(survey.submitted or {}, present, f"{where}.submitted")
    for label, rates in survey.classifiers.items():
        classifiers[label] = _named(rates, present, f"{where}.classifiers.{label}")
    return replace(
        pool, population=population, classifiers=classifiers, submitted=submitted, borrowed=borrowed
    )


def _named(values: Mapping[str, Number], present: Collection[str], what: str) -> dict[str, Number]:
    named: dict[str, Number] = {}
    for typed, value in values.items():
        label = known_class(typed, present, what)
        if label in named:
            raise SweepError(f"{what}: {label} is given twice")
        named[label] = value
    return named
