"""Many cells in one call: every case of a run of trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.kernels.cell import Workspace, analyse, compare
from sweep.kernels.compiler import Floats, Ints, helper, kernel
from sweep.kernels.draw import draw


class Plan(NamedTuple):
    """What to draw in each trial.

    A stream is one shuffle of one class: stream s shuffles `members[first[s]:last[s]]` with `keys[s]`
    into `drawn[offset[s]:offset[s + 1]]`. Case c is the anchor, then the first `takes[c, s]` of
    each stream. Case 0 is the one that the others are compared with.
    """

    members: Ints
    keys: NDArray[np.uint64]
    first: Ints
    last: Ints
    offset: Ints
    takes: Ints
    anchor_size: int
    drawn: Ints
    chosen: Ints


def make_plan(
    members: Ints, keys: Sequence[int], first: Ints, last: Ints, takes: Ints, anchor_size: int
) -> Plan:
    """A plan, with room for its longest draws."""
    offset = np.cumsum([0, *takes.max(axis=0)])
    drawn, chosen = np.zeros(offset[-1], np.int64), np.zeros(anchor_size + takes.sum(axis=1).max(), np.int64)
    return Plan(members, np.array(keys, np.uint64), first, last, offset, takes, anchor_size, drawn, chosen)


@helper
def _shuffle(plan: Plan, trial: int) -> None:
    for s in range(plan.keys.size):
        drawn = plan.drawn[plan.offset[s] : plan.offset[s + 1]]
        draw(plan.members[plan.first[s] : plan.last[s]], plan.keys[s], trial, drawn)
    for i in range(plan.anchor_size):
        plan.chosen[i] = i


@helper
def _assemble(plan: Plan, case: int) -> int:
    """Write a case's rows to the start of `plan.chosen`, and return their number."""
    size = plan.anchor_size
    for s in range(plan.keys.size):
        source, target = plan.drawn[plan.offset[s] :], plan.chosen[size:]
        for i in range(plan.takes[case, s]):
            target[i] = source[i]
        size += plan.takes[case, s]
    return size


@kernel
def cell_index(plan: Plan, case: int, trial: int) -> Ints:
    """The rows of one cell."""
    _shuffle(plan, trial)
    return plan.chosen[: _assemble(plan, case)].copy()


@kernel
def sweep_trials(
    space: Workspace, rows: Floats, plan: Plan, first: int, results: Floats, log_p: Floats
) -> None:
    """Fill `results` (case, trial, RESULTS) and `log_p` (case, trial, w) for the trials from `first` on."""
    for t in range(results.shape[1]):
        _shuffle(plan, first + t)
        for case in range(results.shape[0]):
            analyse(space, rows, plan.chosen[: _assemble(plan, case)], results[case, t], log_p[case, t])
            compare(space, results[0, t], log_p[0, t], results[case, t], log_p[case, t])
