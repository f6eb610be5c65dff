"""The variables and pools that an experiment's cube holds.

| Attribute of the root | Content |
|---|---|
| `sweep_format_version` | 2. Every later release opens every earlier version |
| `kind` | `sweep` or `scores` |
| `spec`, `design` | JSON: the settings, and the axes. The number of trials is the length of `trial` |
| `inputs`, `versions` | JSON: the SHA-256 of each input, and the packages that created the cube |
| `identity` | JSON: all that must be the same for a run to resume |
| `block` | Trials in one chunk: 256, or fewer for very large samples |

A chunk holds one block of one variable at one survey and sample size.

Each survey's group in `pools` has its objects after the cuts before the draw, with the anchor first.
`class_code` indexes its own `classes` attribute. What an analysis derives, such as `bias` and `passes`, also
spans `analysis` if the cube does. The group's `description` attribute has the class counts, the anchor's
size, the population and what the cuts removed, and `derived` has the prior's centre. A survey whose name is
no safe directory name is stored as `_0`, `_1`, and so on; the `survey` attribute always has the name.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.analysis.corrected import DERIVED_COLUMNS, CorrectedPool
from sweep.analysis.models import w_axis
from sweep.experiments.contest import RESAMPLED_TRIALS
from sweep.experiments.draws import RESAMPLED
from sweep.kernels.result import FLAGS, RESULTS, flag_mask
from sweep.pools.pool import COLUMNS, OPTIONAL_COLUMNS
from sweep.spec import Analyses
from sweep.spec.analysis import refuse_idle_keys
from sweep.store.identity import flatten, input_hashes, plain
from sweep.store.layout import Group, Variable

#: Of any experiment: contaminants times rates, or classifiers times thresholds.
MAX_CASES = 5000
#: The variables of a selection that no analysis changes.
COUNTS = {
    "selected": "objects selected, without the anchor and before an analysis's cuts",
    "tp": "true Ia selected",
    "fp": "other classes selected",
    "tn": "other classes rejected",
    "fn": "true Ia rejected",
    "accuracy": "(TP + TN) / (TP + TN + FP + FN)",
    "purity": "TP / (TP + FP)",
    "efficiency": "TP / (TP + FN)",
    "fom1": "efficiency x TP / (TP + FP)",
    "fom3": "efficiency x TP / (TP + 3 FP)",
}
LONG_NAMES = {name: result.long_name for name, result in RESULTS.items()} | COUNTS
LONG_NAMES |= {f"{name}_observed": f"{name} of the table as it is" for name in LONG_NAMES}
LONG_NAMES |= {f"{name}_resampled": f"{name} of a population drawn with replacement" for name in RESAMPLED}
LONG_NAMES |= {
    "analysis": "analysis",
    "survey": "survey",
    "contaminant": "class of the contaminant",
    "rate": "share of the sample that is the contaminant",
    "classifier": "classifier",
    "threshold": "least probability of being a Ia that is selected",
    "sample_size": "objects in the sample, without the anchor",
    "w": "dark-energy equation-of-state parameter",
    "flags": "warnings about this cell",
    "log_posterior": "natural logarithm of the normalized posterior density of w",
    "probability": "each classifier's probability that an object of the stored pool is a Ia",
    "realistic": "whether the rate is within the limit of Malz et al., section 2.2.2",
    "pool_fraction": "share of the class's pool that one sample uses",
    "emulated": "whether the pool comes from a statistical model, not from fits",
    "borrowed": "what stands in for an emulated class with too few real fits",
}
_POOL_NAMES = {"id": "identifier", "class_code": "index into `classes`, or -1 if unknown"}
_POOL_NAMES |= COLUMNS | OPTIONAL_COLUMNS | DERIVED_COLUMNS
#: Where a lost boolean must not read as false.
_FILLS = {"emulated": True}

#: Arrays without a trial, by name, as their dimensions and values.
Arrays = Mapping[str, tuple[Sequence[str], Any]]


def fixed_arrays(axes: Mapping[str, Any], arrays: Arrays) -> dict[str, Variable]:
    """The labels of some axes, and some arrays, with their long names."""
    every = {axis: ([axis], labels) for axis, labels in axes.items()} | dict(arrays)
    return {
        name: Variable(dims, LONG_NAMES[name], values, fill=_FILLS.get(name))
        for name, (dims, values) in every.items()
    }


def block_length(affordable: float, most: int) -> int:
    """The trials in one chunk: a power of two up to what one task can afford."""
    return int(np.clip(2 ** np.floor(np.log2(affordable)), 1, most))


@dataclass(frozen=True)
class Contents:
    """The parts of a cube that follow from its analyses, whatever the experiment."""

    settings: Analyses

    def __post_init__(self) -> None:
        refuse_idle_keys(*self.settings.by_name().values())

    @property
    def axis(self) -> dict[str, Any]:
        """The dimension `analysis` and its labels, if the analyses are named."""
        return {"analysis": np.array(list(self.settings.analyses), object)} if self.settings.analyses else {}

    def identity(self) -> dict[str, Any]:
        """All that the analyses contribute to a cube's identity."""
        shared, named = self.settings.analysis, self._named()
        identity = flatten({"analysis": shared, "analyses": named})
        identity["the list of analyses"] = list(named) or None
        later = shared.changes().keys() ^ shared.before_the_draw().changes().keys()
        identity["the cuts left until after the draw"] = sorted(later) or None
        return identity

    def attrs(
        self, kind: str, spec: Mapping[str, Any], design: Any, identity: Mapping[str, Any]
    ) -> dict[str, str]:
        """A cube's record of where it came from."""
        spec = {**spec, "analysis": self.settings.analysis, "analyses": self._named()}
        records = {"spec": spec, "inputs": input_hashes(identity), "design": design}
        return {"kind": kind} | {name: json.dumps(value, default=plain) for name, value in records.items()}

    def cells(
        self, axes: Mapping[str, Any], fixed: Arrays, counts: Iterable[str] = (), *, resampled: bool = False
    ) -> Group:
        """A group with a cell for each analysis, each label of `axes` and each trial, and some `COUNTS`."""
        analyses, dims = self.settings.by_name().values(), (*self.axis, *axes, "trial")
        w, variables = w_axis(analyses), fixed_arrays(self.axis | dict(axes), fixed)
        # The count lets a reader see that `w` has been sliced, which would renormalize every posterior.
        variables["w"] = Variable(["w"], LONG_NAMES["w"], w, attrs={"nodes": w.size})
        for name, about in RESULTS.items():
            if about.stored and any(map(about.applies, analyses)):
                variables[name] = Variable(dims, about.long_name)
        variables |= {name: Variable((*axes, "trial"), COUNTS[name]) for name in counts}
        for name in variables.keys() & RESAMPLED if resampled else ():
            own, some = f"{name}_resampled", {"trials": RESAMPLED_TRIALS}
            variables[own] = Variable(variables[name].dims, LONG_NAMES[own], attrs=some)
        meanings = {"flag_masks": [flag_mask(name) for name in FLAGS], "flag_meanings": " ".join(FLAGS)}
        variables["flags"] = Variable(
            dims, LONG_NAMES["flags"], dtype="uint16", fill=flag_mask("unfinished"), attrs=meanings
        )
        variables["log_posterior"] = Variable((*dims, "w"), LONG_NAMES["log_posterior"], dtype="float32")
        return Group(variables)

    def pools(self, surveys: Mapping[str, Sequence[CorrectedPool]]) -> dict[str, Group]:
        """The groups that hold each survey's pool, and what each analysis derived from it."""
        groups = {"pools": Group()}
        for number, (survey, corrected) in enumerate(surveys.items()):
            pool, fixed = corrected[0], {}
            every = {name: values for each in corrected for name, values in each.columns.items()}
            for name, values in every.items():
                dims: tuple[str, ...] = ("object",)
                if name in DERIVED_COLUMNS and self.axis:
                    rows = [each.columns.get(name, np.full(len(values), np.nan)) for each in corrected]
                    dims, values = ("analysis", *dims), np.stack(rows)
                legend = {"classes": pool.classes} if name == "class_code" else {}
                fixed[name] = Variable(dims, _POOL_NAMES[name], values, attrs=legend)
            taken = survey in (*LONG_NAMES, "trial", "done")
            safe = re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,60}", survey) and not taken
            attrs = {"survey": survey, "description": json.dumps(pool.description)}
            attrs["derived"] = json.dumps([each.derived for each in corrected])
            groups[f"pools/{survey if safe else f'_{number}'}"] = Group(fixed, attrs)
        return groups

    def _named(self) -> dict[str, Any]:
        return self.settings.by_name() if self.settings.analyses else {}
