"""Classifiers applied to drawn populations: every threshold of every classifier, in one call."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.kernels.cell import Workspace, analyse, compare
from sweep.kernels.compiler import Floats, Ints, helper, kernel


class Draws(NamedTuple):
    """Population t is the rows `drawn[ends[t]:ends[t + 1]]`, of which the first `anchor_size` always stay."""

    drawn: Ints
    ends: Ints
    anchor_size: int


@kernel
def score_draws(
    space: Workspace,
    sigmas: Floats,
    rows: Floats,
    draws: Draws,
    wanted: NDArray[np.bool_],
    probabilities: Floats,
    thresholds: Floats,
    has_references: bool,
    results: Floats,
    log_p: Floats,
    counts: Ints,
) -> None:
    """Analyse each population's `wanted` rows, and compare each selection from it with them.

    `probabilities` has shape (row, classifier), and `thresholds` ascend. Fills `results` (trial, case,
    cut, RESULTS), `log_p` (trial, case, cut, w) and `counts` (trial, case, 2), the numbers of unwanted
    and wanted objects. The cuts are at `sigmas`. Case 0 is the reference, which is left as it is if
    `has_references`; the others run through the thresholds of each classifier.
    """
    order = np.empty(space.sample.slot.size, np.int64)
    levels = np.empty(order.size, np.int64)
    tally = np.empty((thresholds.size + 1, 3), np.int64)
    anchor = draws.anchor_size
    for t in range(results.shape[0]):
        drawn = draws.drawn[draws.ends[t] : draws.ends[t + 1]]
        for i in range(anchor):
            order[i] = drawn[i]
        size = anchor
        for row in drawn[anchor:]:
            order[size] = row
            size += wanted[row]
        counts[t, 0, 0], counts[t, 0, 1] = 0, size - anchor
        if not has_references:
            _analyse(space, sigmas, rows, order[:size], np.int64(0), results[t], log_p[t])

        for c in range(probabilities.shape[1]):
            _sort(drawn[anchor:], wanted, probabilities[:, c], thresholds, levels, tally, order[anchor:])
            false = true = 0
            for k in range(thresholds.size - 1, -1, -1):
                case = 1 + c * thresholds.size + k
                false, true = false + tally[k + 1, 0], true + tally[k + 1, 1]
                counts[t, case, 0], counts[t, case, 1] = false, true
                # Summed in another order, the same objects would miss the reference by a rounding error.
                if false == 0 and true == size - anchor:
                    _copy(np.int64(0), case, results[t], log_p[t])
                elif k < thresholds.size - 1 and tally[k + 1, 0] + tally[k + 1, 1] == 0:
                    _copy(case + 1, case, results[t], log_p[t])
                else:
                    _analyse(space, sigmas, rows, order[: anchor + false + true], case, results[t], log_p[t])


@helper
def _sort(
    drawn: Ints,
    wanted: NDArray[np.bool_],
    probabilities: Floats,
    thresholds: Floats,
    levels: Ints,
    tally: Ints,
    order: Ints,
) -> None:
    """Order rows by the number of thresholds that they reach, most first, so that selections nest.

    `tally[n]` receives the numbers of unwanted and wanted rows that reach exactly n.
    """
    tally[:] = 0
    for i in range(drawn.size):
        probability, level = probabilities[drawn[i]], 0
        for threshold in thresholds:
            level += probability >= threshold
        levels[i] = level
        tally[level, np.int64(wanted[drawn[i]])] += 1
    for n in range(thresholds.size - 1, -1, -1):
        tally[n, 2] = tally[n + 1, 0] + tally[n + 1, 1] + tally[n + 1, 2]
    for i in range(drawn.size):
        order[tally[levels[i], 2]] = drawn[i]
        tally[levels[i], 2] += 1


@helper
def _analyse(
    space: Workspace,
    sigmas: Floats,
    rows: Floats,
    index: Ints,
    case: int | np.int64,
    results: Floats,
    log_p: Floats,
) -> None:
    sample, model, scratch, objects, binned, profile, bounds, prior, _ = space
    for n in range(sigmas.size):
        cutting = Workspace(sample, model, scratch, objects, binned, profile, bounds, prior, sigmas[n])
        analyse(cutting, rows, index, results[case, n], log_p[case, n])
        compare(cutting, results[0, n], log_p[0, n], results[case, n], log_p[case, n])


@helper
def _copy(source: int | np.int64, target: int, results: Floats, log_p: Floats) -> None:
    for values in (results, log_p):
        for n in range(values.shape[1]):
            for i in range(values.shape[2]):
                values[target, n, i] = values[source, n, i]
