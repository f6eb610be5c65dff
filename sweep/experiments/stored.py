"""An experiment as its cube records it, which is all that is needed to compute any of its cells."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sweep.analysis.corrected import CorrectedPool
from sweep.errors import SweepError
from sweep.experiments.contamination import Contamination, Design
from sweep.experiments.contest import PREDICTIONS, ClassifierContest
from sweep.experiments.draws import Experiment
from sweep.kernels.compiler import Floats
from sweep.pools.real_objects import real_objects
from sweep.spec import Analysis
from sweep.store.checks import read_fixed
from sweep.store.stored import StoredCube
from sweep.store.target import Position


def analyses_of(attrs: Mapping[Any, Any]) -> dict[str, Analysis]:
    """The analyses of a cube with these attributes. If it has no such dimension, one, under its label."""
    spec = json.loads(attrs["spec"])
    named = {name: Analysis(**keys) for name, keys in spec.get("analyses", {}).items()}
    return named or {(only := Analysis(**spec["analysis"])).label: only}


def choose_label(axis: str, given: Any, labels: Sequence[Any]) -> Any:
    """One of an axis's labels. None stands for the only one."""
    if given is None and len(labels) == 1:
        return labels[0]
    if given not in labels:
        raise SweepError(f"{axis} must be one of {', '.join(map(repr, labels))}, not {given!r}")
    return labels[labels.index(given)]


def choose_analysis(names: Any, name: str | None) -> str:
    """One of a cube's analyses: by default the paper's, or else the first."""
    names = list(map(str, names))
    usual = "paper" if "paper" in names else names[0]
    return choose_label("analysis", usual if name is None else str(name).lower(), names)


class StoredExperiment:
    """Reads a sweep or a contest back from its cube, without pandas or xarray.

    Parameters
    ----------
    opened
        The attributes of the cube as the caller opened it, if it did. The path must still hold that cube.

    Attributes
    ----------
    pools
        Each survey's `Pool.description`.
    corrected
        Gives a survey's pool as each analysis sees it. Large, so only the last two are kept.
    """

    def __init__(self, path: str | os.PathLike[str], opened: Mapping[Any, Any] | None = None) -> None:
        self._cube = cube = StoredCube(path)
        if opened and opened.get("identity") not in (None, cube.attrs["identity"]):
            raise SweepError(f"{path}: holds another cube than when it was opened")
        groups = [array.group for array in cube.arrays.values() if array.variable == "class_code"]
        self._groups = {self._attrs(group)["survey"]: group for group in groups}
        self.pools = {name: json.loads(self._attrs(at)["description"]) for name, at in self._groups.items()}
        self.analyses, self.corrected = analyses_of(cube.attrs), lru_cache(maxsize=2)(self._corrected)
        self.has_analysis_axis = bool(json.loads(cube.attrs["spec"]).get("analyses"))

    @cached_property
    def design(self) -> Design:
        """A sweep's cases."""
        if (kind := self._cube.attrs["kind"]) != "sweep":
            raise SweepError(f"{self._cube.path}: holds {kind}, not a contamination sweep")
        return Design(**json.loads(self._cube.attrs["design"]), pools=self.pools)

    def at(self, position: Position) -> tuple[Experiment, list[CorrectedPool]]:
        """What the trials draw at a position on the cube's split axes, and from which pool."""
        survey = self.design.surveys[position[0]] if position else next(iter(self.pools))
        pools = list(self.corrected(survey).values())
        members = pools[0].members
        if position:
            return Contamination(self.design, survey, self.design.sample_sizes[position[1]], members), pools
        design, real = self._cube.attrs["design"], real_objects(survey, self.pools[survey], subset=True)
        return ClassifierContest(json.loads(design), self._probabilities, members, real), pools

    def columns(self, survey: str, analysis: int = 0) -> Mapping[str, np.ndarray]:
        """A pool's columns as the analysis with this number sees them, each read when it is asked for."""
        return _Columns(self._cube, self._groups[survey], analysis)

    @cached_property
    def _probabilities(self) -> Floats:
        return read_fixed(self._cube, f"{PREDICTIONS}/probability")

    def _corrected(self, survey: str) -> dict[str, CorrectedPool]:
        group, description = self._groups[survey], self.pools[survey]
        classes = self._attrs(f"{group}/class_code")["classes"]
        derived = json.loads(self._attrs(group).get("derived", "[]")) or [{}] * len(self.analyses)  # format 1
        return {
            name: CorrectedPool(analysis, self.columns(survey, number), classes, description, derived[number])
            for number, (name, analysis) in enumerate(self.analyses.items())
        }

    def _attrs(self, node: str) -> dict[str, Any]:
        return self._cube.nodes[node]["attributes"]


class _Columns(Mapping[str, np.ndarray]):
    def __init__(self, cube: StoredCube, group: str, analysis: int) -> None:
        self._cube, self._analysis = cube, analysis
        self._paths = {array.variable: array.name for array in cube.arrays.values() if array.group == group}

    def __getitem__(self, name: str) -> np.ndarray:
        values = read_fixed(self._cube, self._paths[name])
        return values[self._analysis] if values.ndim > 1 else values

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
