"""One pass over a sweep's trials and one bootstrap of its pools, which every table and figure then shares.

The means come from `summary`, which streams, so that a run of any length can print them. Quantiles and paired
errors need the trials themselves, which are read only when those are asked for.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from dask.system import CPU_COUNT

from sweep.experiments.contamination import BASELINES, MIXTURE, ROUND, SHIFTS, TERMS_PER_ROUND, Contamination
from sweep.experiments.draws import ROOT
from sweep.experiments.runner import Runner
from sweep.experiments.stored import StoredExperiment, analyses_of
from sweep.kernels.compiler import Floats
from sweep.metrics.estimate import Estimate, moments
from sweep.metrics.measures import MEASURES, Measure
from sweep.metrics.selections import HoldsCube, analysis_names, whole_sweep
from sweep.metrics.summary import CASE_SET, DRAWS, summary
from sweep.pools.pool import IA
from sweep.pools.real_objects import real_objects
from sweep.progress import progress_bar
from sweep.store.cube import pool_descriptions, source_of

LABELS = [*CASE_SET, "classifier", "contaminant", "rate"]
#: The variables that get both errors, where the cube has them.
ESTIMATED = (*SHIFTS, "kld", "emd")
#: The variables whose quantiles over trials are kept, and each quantile's suffix.
SPREAD = ("delta_w", "w_mean", "wfit_w", "delta_fm", "kld", "emd")
QUANTILES = {"q025": 0.025, "q16": 0.16, "median": 0.5, "q84": 0.84, "q975": 0.975}
#: Columns that `table` has even without a finished trial.
_INTERVALS = ["bootstrap_tables", "delta_w_low", "delta_w_high"]
_INTERVALS += ["mean_shift_pool_error", "mean_shift_low", "mean_shift_high"]
_CASE_AXES = {BASELINES: ("classifier",), ROOT: ("contaminant", "rate")}


class _Trials(NamedTuple):
    """What is kept of the trials of one survey and size, with a row for each analysis and case.

    Attributes
    ----------
    estimates
        Of `ESTIMATED` and of the `variance` of the shift, without pool errors.
    running
        The mean shift and its Monte Carlo error after the first few trials.
    """

    columns: pd.DataFrame
    estimates: dict[str, Estimate]
    running: pd.DataFrame


class Reduction(HoldsCube):
    """A sweep's cube, reduced over trials.

    The tables of `sweep.metrics` and the figures of `sweep.plot` take this in place of the cube, and
    then do not each read the trials and bootstrap the pools again. Both happen on first use. One
    variable of one survey and size is in memory at a time.

    Parameters
    ----------
    cube
        From `open_cube` or `xarray.open_zarr`, or its path. A selection must keep every dimension but
        `analysis`.
    """

    def __init__(self, cube: xr.DataTree | xr.Dataset | str | os.PathLike[str]) -> None:
        self.cube = whole_sweep(cube)
        #: What the cube records of each survey's pool.
        self.pools = pool_descriptions(self.cube)
        every = analyses_of(self.cube.attrs)
        #: The settings of each of the cube's analyses, by name.
        self.analyses = {name: every[name] for name in analysis_names(self.cube)}
        #: What the shift is under each of them.
        self.measures = {name: MEASURES[each.model] for name, each in self.analyses.items()}

    @staticmethod
    def of(cube: "Cube") -> "Reduction":
        """`cube` itself if it is reduced already."""
        return cube if isinstance(cube, Reduction) else Reduction(cube)

    @cached_property
    def means(self) -> pd.DataFrame:
        """`summary`, with `purity`, `realistic` and `real_objects`, by survey, size and analysis."""
        table = summary(self.cube, also=("purity", "realistic"))
        surveys = self.cube.indexes["survey"].get_indexer(table["survey"])
        analyses = pd.Index(self.analyses).get_indexer(table["analysis"])
        table = table.iloc[np.lexsort((analyses, table["sample_size"], surveys))].reset_index(drop=True)
        real = {
            (survey, name): 0 if name in pool["borrowed"] else count
            for survey, pool in self.pools.items()
            for name, count in real_objects(survey, pool).items()
        }
        for survey, pool in self.pools.items():
            mixed = (name for name, share in pool["population"].items() if share and name != IA)
            real.setdefault((survey, MIXTURE), sum(real.get((survey, name), 0) for name in mixed))
        classes = zip(table["survey"], table["contaminant"], strict=True)
        table["real_objects"] = np.array([real.get(each, np.nan) for each in classes], float)
        return table[LABELS + [name for name in table if name not in LABELS]]

    @cached_property
    def spread(self) -> pd.DataFrame:
        """`means`, with the remaining variables, their quantiles and the Monte Carlo errors."""
        return self.means.join(pd.concat(trials.columns for trials in self._trials.values()))

    @cached_property
    def table(self) -> pd.DataFrame:
        """`spread`, with the errors from the finite pool and the interval on the mean shift."""
        found = [self._intervals(rows) for _, rows in self.spread.groupby(CASE_SET, sort=False)]
        names = [f"{name}_pool_error" for name in ESTIMATED if name in self.cube] + _INTERVALS
        return self.spread.join(pd.concat(found) if found else pd.DataFrame(columns=names, dtype=float))

    def _intervals(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The columns that `table` adds, for the rows of one survey, size and analysis."""
        known = {name: self.estimate(rows, name) for name in ESTIMATED if name in self.cube}
        columns: dict[str, Any] = {f"{name}_pool_error": each.pool_error for name, each in known.items()}
        measure, parts = self.shifts(rows)
        shift, delta_w = measure.of(parts, rows.iloc[0]), known["delta_w"]
        columns["bootstrap_tables"] = delta_w.pool.shape[-1] // TERMS_PER_ROUND
        columns["delta_w_low"], columns["delta_w_high"] = MEASURES["wcdm"].interval(delta_w)
        columns["mean_shift_pool_error"] = shift.pool_error
        columns["mean_shift_low"], columns["mean_shift_high"] = measure.interval(shift)
        if measure.is_distance:
            columns["departure_low"], columns["departure_high"] = measure.interval(measure.of(parts, rows))
        return pd.DataFrame(columns, rows.index)

    @cached_property
    def sweep(self) -> StoredExperiment:
        """The design and pools on disk, from which any cell can be drawn."""
        return StoredExperiment(source_of(self.cube), self.cube.attrs)

    def case_sets(self) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
        """For each survey, size and analysis: those labels, and its rows of `table`, `perfect` first."""
        for labels, rows in self.table.groupby(CASE_SET, sort=False):
            yield dict(zip(CASE_SET, labels, strict=True)), rows

    def estimate(self, rows: pd.DataFrame, name: str) -> Estimate:
        """One of `ESTIMATED`, or the `variance` of the shift, for some rows of one survey and size."""
        draws = tuple(rows[label].iloc[0] for label in DRAWS)
        return self._estimates[draws][name][self._rows[draws].index.get_indexer(rows.index)]

    def shifts(self, rows: pd.DataFrame) -> tuple[Measure, list[Estimate]]:
        """For some rows of one survey, size and model: its measure, and the estimates of its `shifts`."""
        measure = self.measures[rows["analysis"].iloc[0]]
        return measure, [self.estimate(rows, name) for name in measure.shifts]

    def running(self) -> pd.DataFrame:
        """`trials`, the mean shifts and `mc_error` after 1, 2, 5, ... trials, indexed like `table`."""
        return pd.concat(trials.running for trials in self._trials.values())

    @cached_property
    def _rows(self) -> dict[Any, pd.DataFrame]:
        """The rows of each survey and size. With no finished trial, an empty set gives tables columns."""
        return dict(list(self.means.groupby(DRAWS, sort=False))) or {(): self.means}

    @cached_property
    def _trials(self) -> dict[Any, _Trials]:
        return {draws: self._reduce(rows) for draws, rows in self._rows.items()}

    @cached_property
    def _estimates(self) -> dict[Any, dict[str, Estimate]]:
        found = {}
        with (
            ThreadPoolExecutor(min(CPU_COUNT, 8)) as threads,
            progress_bar("Pool errors", len(self._trials)) as advance,
        ):
            for draws, estimates in zip(self._rows, threads.map(self._bootstrap, self._rows), strict=True):
                found[draws] = estimates
                advance(1)
        return found

    def _results(self) -> Iterator[str]:
        """The variables with a number in every cell, but for those of which `summary` says all."""
        for name, variable in self.cube[BASELINES].data_vars.items():
            in_cells = {"classifier", "trial"} <= set(variable.dims) and "w" not in variable.dims
            if in_cells and name in self.cube and name not in ("flags", "w_std"):
                yield str(name)

    def _reduce(self, rows: pd.DataFrame) -> _Trials:
        columns, estimates, shifts = {}, {}, {}
        for name, values in self._read(rows):
            mean, std, error = moments(values)
            # `summary` has a `shift_sigma` of its own, with another meaning.
            columns["shift_sigma_mean" if name == "shift_sigma" else name] = mean
            if name in SPREAD:
                columns |= {f"{name}_{suffix}": ends for suffix, ends in _quantiles(values).items()}
            if name in ESTIMATED:
                estimates[name], columns[f"{name}_mc_error"] = Estimate.of_trials(values), error
            if name == "delta_w":
                columns["delta_w_std"] = std
            if name in SHIFTS:
                shifts[name] = values
        along, squares = self._by_trial(rows, shifts)
        estimates["variance"] = Estimate.of_trials(squares).with_pool(np.zeros((len(rows), 1)), 1)
        running = _running(shifts["delta_w"], along, rows.index)
        new = {name: values for name, values in columns.items() if name not in rows}
        return _Trials(pd.DataFrame(new, rows.index), estimates, running)

    def _by_trial(self, rows: pd.DataFrame, shifts: Mapping[str, Floats]) -> Floats:
        """Each trial's part in `mean_shift`, and its squared distance from the mean; (2, rows, trials)."""
        found = np.empty((2, *shifts["delta_w"].shape))
        for analysis, at in rows.groupby("analysis").indices.items():
            measure, own = self.measures[str(analysis)], rows.iloc[at]
            values = np.stack([shifts[name][at] for name in measure.shifts], axis=1)
            means, pure = own[measure.shifts].to_numpy(float), own.iloc[0]
            found[0, at] = (measure.slopes(means, pure)[..., None] * values).sum(axis=1)
            found[1, at] = ((measure.axes(pure) @ (values - means[..., None])) ** 2).sum(axis=1)
        return found

    def _read(self, rows: pd.DataFrame) -> Iterator[tuple[str, Floats]]:
        """Each variable in turn: its finished trials for the rows of one survey and size, shape (rows, n)."""
        if rows.empty:
            yield from ((name, np.empty((0, 1))) for name in self._results())
            return
        labels = {**self.cube.indexes, **self.cube[BASELINES].indexes, "analysis": list(self.analyses)}
        at = {axis: labels[axis].get_loc(rows[axis].iloc[0]) for axis in DRAWS}
        by_row, done = _by_row(rows, labels), self.cube["done"].variable.isel(at).values
        nodes = {BASELINES: self.cube[BASELINES], ROOT: self.cube}
        for name in self._results():
            arrays = {}
            for group, axes in _CASE_AXES.items():
                variable = nodes[group].variables[name].isel(at).compute(scheduler="threads")
                arrays[group] = variable.set_dims(("analysis", *axes, "trial")).values
            yield name, by_row(arrays)[:, done]

    def _bootstrap(self, draws: tuple[str, int]) -> dict[str, Estimate]:
        rows, design, pools = self._rows[draws], self.sweep.design, self.sweep.corrected(draws[0])
        runner = Runner(pools[name] for name in self.analyses)
        experiment = Contamination(design, draws[0], int(draws[1]), runner.analysers[0].pool.members)
        rounds = experiment.rounds(int(rows["trials"].max()))
        cells = runner.run(experiment.resample, range(rounds * ROUND))
        labels: dict[str, Any] = {"analysis": list(self.analyses), "classifier": design.classifiers}
        labels |= {"contaminant": design.contaminants, "rate": design.rates}
        # A class's scatter is known no better than its real objects tell it.
        dof = np.fmin(rounds, rows["real_objects"].to_numpy() - 1)
        estimates, by_row = self._trials[draws].estimates, _by_row(rows, labels)
        return estimates | {
            name: estimates[name].with_pool(by_row(experiment.pool_terms(cells, name)), dof)
            for name in ESTIMATED
            if name in estimates
        }


#: What the tables and figures take.
Cube = xr.DataTree | xr.Dataset | Reduction | str | os.PathLike[str]


def contaminated(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows whose samples hold at least one object of a single contaminant."""
    return rows[rows["contaminant"].notna() & (rows["purity"] < 1)]


def single_classes(rows: pd.DataFrame) -> pd.DataFrame:
    """The `contaminated` rows without the mixture, which repeats the other classes, unless it is all."""
    rows = contaminated(rows)
    return rows[single] if (single := rows["contaminant"] != MIXTURE).any() else rows


def _by_row(rows: pd.DataFrame, labels: Mapping[Any, Any]) -> Callable[[Mapping[str, Floats]], Floats]:
    """Picks each row's values out of the groups' arrays, shape (analysis, *cases, n), with these labels."""
    places = {}
    for group, axes in _CASE_AXES.items():
        own = rows[axes[0]].notna().to_numpy()
        indices = (pd.Index(labels[axis]).get_indexer(rows[axis][own]) for axis in ("analysis", *axes))
        places[group] = own, tuple(indices)

    def pick(arrays: Mapping[str, Floats]) -> Floats:
        values = np.empty((len(rows), arrays[ROOT].shape[-1]))
        for group, (own, at) in places.items():
            values[own] = arrays[group][at]
        return values

    return pick


def _quantiles(values: Floats) -> dict[str, Floats]:
    ends, known = np.full((len(QUANTILES), len(values)), np.nan), ~np.isnan(values).all(axis=1)
    quantile = np.nanquantile if np.isnan(values[known]).any() else np.quantile  # the first is far slower
    with np.errstate(invalid="ignore"):
        ends[:, known] = quantile(values[known], list(QUANTILES.values()), axis=1)
    return dict(zip(QUANTILES, ends, strict=True))


def _running(delta_w: Floats, values: Floats, index: pd.Index) -> pd.DataFrame:
    total = values.shape[1]
    steps = [step * 10**power for power in range(8) for step in (1, 2, 5)]
    parts = []
    for count in [*(step for step in steps if step < total), total]:
        mean, _, error = moments(values[:, :count])
        columns = {"delta_w": moments(delta_w[:, :count])[0], "mean_shift": mean, "mc_error": error}
        parts.append(pd.DataFrame({"trials": count, **columns}, index))
    return pd.concat(parts)
