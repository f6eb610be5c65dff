"""From a spec to the layout of its cube, refusing what cannot be drawn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from sweep.analysis.corrected import CorrectedPool
from sweep.analysis.corrections import correct
from sweep.display import listed
from sweep.errors import SweepError
from sweep.experiments.classification import from_counts
from sweep.experiments.contamination import BASELINES, MIXTURE, Case, Design, contaminant_count, is_coarse
from sweep.experiments.draws import ROOT
from sweep.experiments.layout import MAX_CASES, Arrays, Contents, block_length
from sweep.pools import paper
from sweep.pools.classes import CLASSES, class_name, known_class
from sweep.pools.pool import IA, Pool
from sweep.pools.prepare import prepare
from sweep.progress import log
from sweep.spec import RESERVED_BASELINES, Analysis, Spec
from sweep.store.identity import flatten
from sweep.store.layout import Layout
from sweep.store.migrations import FORMAT_VERSION

MAX_BLOCK = 256
_MAY_CHANGE = ("trials", "cluster")  # when a cube is resumed
_OBJECTS_PER_BLOCK = 100_000_000  # a second or two of work
_LARGER = (
    "For a larger pool, raise each population's `count` in a spec for `sweep simulate`: "
    "see docs/tutorial-planning.md."
)


def sweep_identity(spec: Spec) -> dict[str, Any]:
    """All of a spec that bears on a cell's value."""
    own = flatten(spec, skip=(*_MAY_CHANGE, "analysis", "analyses"))
    return {"kind": "sweep", "the list of surveys": sorted(spec.surveys)} | own | Contents(spec).identity()


def sweep_layout(spec: Spec, identity: Mapping[str, Any], version: int = FORMAT_VERSION) -> Layout:
    """Prepare the pools, and lay out the cube that the spec asks of them, or mend one of that format."""
    pools = {name: prepare(name, survey, spec.analysis) for name, survey in spec.surveys.items()}
    design, contents = _design(spec, pools), Contents(spec)
    _check(design, design.contaminants if spec.contaminants else ())
    cases: dict[str, dict[str, Any]] = {
        ROOT: {"contaminant": np.array(design.contaminants, object), "rate": design.rates},
        BASELINES: {"classifier": design.classifiers},
    }
    groups = {}
    for name, labels in cases.items():
        axes = {"survey": design.surveys, **labels, "sample_size": design.sample_sizes}
        groups[name] = contents.cells(axes, _same_in_every_trial(design, name, axes, version))
    changes = {"outlier_sigma": None} if version == 1 else {}  # which cut none from the bias curve
    if version == 1:
        pools = {name: replace(pool, papers_curve=True) for name, pool in pools.items()}
    analyses = {name: each.replace(**changes) for name, each in spec.by_name().items()}
    groups |= contents.pools({name: _corrected(name, pool, analyses) for name, pool in pools.items()})

    settings = {key: value for key, value in spec if key not in _MAY_CHANGE}
    axes = {key: value for key, value in vars(design).items() if key != "pools"}
    count = len(analyses) * (len(design.contaminants) * len(design.rates) + len(design.classifiers))
    block = block_length(_OBJECTS_PER_BLOCK / count / max(design.sample_sizes), MAX_BLOCK)
    return Layout(groups, ("survey", "sample_size"), block, contents.attrs("sweep", settings, axes, identity))


def _corrected(survey: str, pool: Pool, analyses: Mapping[str, Analysis]) -> list[CorrectedPool]:
    """A survey's pool under each analysis. A refusal says which of a sweep's many it is about."""
    corrected = []
    for name, analysis in analyses.items():
        try:
            corrected.append(correct(pool, analysis))
        except SweepError as error:
            raise type(error)(f"survey {survey}, analysis {name}: {error}") from None
    return corrected


def _design(spec: Spec, pools: Mapping[str, Pool]) -> Design:
    described = {name: pool.description for name, pool in pools.items()}
    present = {name for pool in described.values() for name in pool["counts"]}
    if spec.contaminants is None:
        contaminants = [
            name for name in (*CLASSES, *sorted(present - set(CLASSES))) if name in present - {IA}
        ]
    else:
        contaminants = [known_class(name, [*present, MIXTURE], "contaminants") for name in spec.contaminants]
        if IA in map(class_name, contaminants) or len(set(contaminants)) < len(contaminants):
            raise SweepError(f"contaminants: expected distinct classes other than {IA}, not {contaminants}")
    mocks = dict.fromkeys(name for pool in pools.values() for name in pool.classifiers)
    if len(contaminants) * len(spec.rates) + len(mocks) > MAX_CASES:
        raise SweepError(
            f"{len(contaminants)} contaminants at {len(spec.rates)} rates: the limit is {MAX_CASES} cases"
        )
    classifiers = [*RESERVED_BASELINES, *mocks]
    return Design(
        spec.seed,
        spec.paired,
        list(pools),
        contaminants,
        spec.rates,
        spec.sample_sizes,
        classifiers,
        described,
    )


def _check(design: Design, named: Sequence[str]) -> None:
    """Refuse a sweep that can draw nothing, and say what is left out of one that can."""
    cases = [case for s in design.surveys for n in design.sample_sizes for case in design.cases(s, n)]
    if not any(case.group == ROOT or not design.contaminants for case in cases):
        advice = "; ".join(_largest_sample(design, survey) for survey in design.surveys)
        raise SweepError(
            f"no sample of {min(design.sample_sizes)} or more objects can be drawn: {advice}. {_LARGER}"
        )
    for size in design.sample_sizes:
        if coarse := [rate for rate in design.rates if is_coarse(rate, size)]:
            drawn = ", ".join(f"{rate:g} as {contaminant_count(rate, size) / size:.3g}" for rate in coarse)
            log.warning(f"A sample of {size} holds whole objects, so it draws the rate {drawn}.")
    for survey, pool in design.pools.items():
        if too_large := [str(size) for size in design.sample_sizes if not design.cases(survey, size)]:
            log.warning(
                f"{survey}: {pool['counts'].get(IA, 0)} Ia are too few for samples of "
                f"{', '.join(too_large)}. {_LARGER}"
            )
        if absent := [name for name in named if not design.composition(survey, name)]:
            log.warning(f"{survey}: the pool has no {', '.join(absent)}, so those cases are NaN.")
        if shortage := _shortage(design, survey, named):
            log.warning(f"{survey}: {shortage} {_LARGER}")
        if absent := [name for name, n in pool["population"].items() if n and name not in pool["counts"]]:
            mixed = "the baselines" + " and the mixture" * (MIXTURE in named)
            log.warning(f"{survey}: the pool has no {', '.join(absent)}, so {mixed} leave them out.")


def _shortage(design: Design, survey: str, named: Sequence[str]) -> str:
    """The named cases that the pool has too few contaminants for, and by how much; empty if none."""
    available, factor = design.pools[survey]["counts"], 1.0
    wanting: dict[Any, Any] = {}
    for size in (size for size in design.sample_sizes if size <= available.get(IA, 0)):
        for name, rate in product(named, design.rates):
            counts = design.counts(survey, size, name, rate)
            if (needed := max((n / available[c] for c, n in counts.items()), default=0)) > 1:
                wanting.setdefault(name, f"{name} from {100 * rate:g}% of {size:,}")
                factor = max(factor, needed)
    return (
        f"the pool has too few objects for {listed(wanting.values())}, so those cases are NaN. "
        f"All cases need a pool {math.ceil(10 * factor) / 10:g} times as large."
    ) * bool(wanting)


def _largest_sample(design: Design, survey: str) -> str:
    counts, rate = design.pools[survey]["counts"], min(design.rates)
    size = counts.get(IA, 0)
    if design.contaminants:
        most = max(
            min((counts[c] * sum(parts.values()) / part for c, part in parts.items()), default=0)
            for parts in (design.composition(survey, name) for name in design.contaminants)
        )
        if not most:
            return f"{survey} has no {', '.join(design.contaminants)}"
        size = min(size, int(most / rate)) if rate else size
    return f"{survey} supports sample sizes up to {size}" if size else f"{survey} has no {IA}"


def _same_in_every_trial(design: Design, name: str, axes: Mapping[str, Any], version: int) -> Arrays:
    """A group's variables that have no trial."""
    shape = tuple(len(labels) for labels in axes.values())
    ia, others, used = (np.full(shape, np.nan) for _ in range(3))
    realistic = np.zeros(shape, bool)
    for i, survey in enumerate(design.surveys):
        available = design.pools[survey]["counts"]
        for j, size in enumerate(design.sample_sizes):
            for case in design.cases(survey, size):
                if case.group == name:
                    at = (i, *case.position, j)
                    ia[at], others[at] = case.counts.get(IA, 0), size - case.counts.get(IA, 0)
                    used[at] = _pool_fraction(case, available)
                    realistic[at] = _is_realistic(design, survey, case, version)
    values = from_counts(ia, others, 0, 0) | {"realistic": realistic, "pool_fraction": used}
    fixed: dict[str, tuple[list[str], Any]] = {key: (list(axes), value) for key, value in values.items()}
    fixed["emulated"] = ["survey"], [pool["emulated"] for pool in design.pools.values()]
    if name == ROOT:
        borrowed = [
            [pool["borrowed"].get(c, "") for c in design.contaminants] for pool in design.pools.values()
        ]
        fixed["borrowed"] = ["survey", "contaminant"], np.array(borrowed, object)
    return fixed


def _pool_fraction(case: Case, available: Mapping[str, int]) -> float:
    """The share of a class that a sample takes: a baseline's largest, or the mean over its contaminants."""
    if case.group == BASELINES:
        return max(count / available[name] for name, count in case.counts.items())
    others = case.contaminants
    total = max(sum(others.values()), 1)
    return sum(count / total * count / available[name] for name, count in others.items())


def _is_realistic(design: Design, survey: str, case: Case, version: int) -> bool:
    """Section 2.2.2: the rate is at most the class's ratio to Ia, or ten times that in the paper's WFD."""
    if case.group == BASELINES:
        return True
    pool, (name, rate) = design.pools[survey], case.label
    population = pool["population"]
    is_wfd = survey == "wfd" if pool["emulated"] else population == paper.population("wfd")
    if version == 1:
        is_wfd = "wfd" in survey
    objects = sum(population.get(each, 0) for each in design.composition(survey, str(name)))
    return float(rate) * population.get(IA, 0) <= (10 if is_wfd else 1) * objects
