"""Take one light curve from a rough fit to its estimate.

The estimate is sncosmo's: minimize chi2 with the model's covariance and the choice of points held at the
last estimate, and repeat until neither changes. Where several solutions do that, the likeliest is taken.
"""

import numpy as np

from sweep.kernels.compiler import Floats, helper
from sweep.kernels.salt2_minimize import Solver, at_limit, factorize, minimize, solve
from sweep.kernels.salt2_model import (
    AMPLITUDE,
    COLOUR,
    T0,
    X1,
    Curve,
    Templates,
    evaluate,
    log_determinant,
    normal_equations,
    weigh,
)
from sweep.kernels.salt2_search import trust_data, window

#: How a fit ends. Only FITTED has parameters.
FITTED, SKIPPED, NO_BANDS, FAINT, FEW_POINTS, RUNAWAY, UNSETTLED, UNCONSTRAINED = range(8)

_ROUNDS = 20
#: After this many rounds points may leave the fit but not return, so that none flips for ever.
_FREE_ROUNDS = 5
#: The covariance has settled when no parameter moves by more than this many sigma, as in sncosmo.
_SETTLED = 0.1
#: In chi2: 0.01 sigma.
_TOLERANCE = 1e-4
#: Rivals start this many rest days either side of the estimate, and at most this far apart elsewhere.
_NEAR_DAYS, _GRID_DAYS = 8.0, 6.0

_Range = tuple[float, float]


@helper
def _invert(solver: Solver, out: Floats) -> bool:
    """Write the covariance of the parameters at a minimum. False if the data leave some direction free."""
    if not (factorize(solver.here[4:8], solver.factor) or factorize(solver.here[:4], solver.factor)):
        return False
    for k in range(4):
        for m in range(4):
            out[k, m] = 1.0 if m == k else 0.0
        solve(solver.factor, out[k])
    return True


@helper
def _refine(
    templates: Templates, curve: Curve, first: int, stop: int, estimate: Floats, solver: Solver
) -> tuple[int, float]:
    """Fit a range of points as sncosmo does, from and into `estimate`. Returns how that ended, and chi2.

    A poor fit can have several fixed points. Starting without the model's errors leads to sncosmo's.
    """
    theta, covariance = estimate[0], estimate[1:]
    trust_data(curve, first, stop, 0.0)
    evaluate(templates, curve, first, stop, theta)
    chi2 = minimize(templates, curve, first, stop, theta, solver, _TOLERANCE)
    before = solver.before
    for turn in range(2 * _ROUNDS):
        for k in range(4):
            before[k] = theta[k]
        evaluate(templates, curve, first, stop, theta)
        weigh(templates, curve, first, stop, theta)
        chi2 = minimize(templates, curve, first, stop, theta, solver, _TOLERANCE)
        if not _invert(solver, covariance):
            return UNCONSTRAINED, chi2
        settled = True
        for k in range(4):
            change = np.expm1(before[k] - theta[k]) if k == AMPLITUDE else before[k] - theta[k]
            settled = settled and change * change <= _SETTLED**2 * covariance[k, k]
        if settled:
            return (RUNAWAY if at_limit(theta, X1) or at_limit(theta, COLOUR) else FITTED), chi2
        if turn >= _ROUNDS:  # part steps break the cycles that poor fits fall into
            for k in range(4):
                theta[k] += 0.6 * (before[k] - theta[k])
    return UNSETTLED, chi2


@helper
def settle(
    templates: Templates, curve: Curve, count: int, phases: _Range, solver: Solver
) -> tuple[int, int, int, float]:
    """Fit the points in the range of phases, from and into `solver.best`, until they stay the same.

    Returns how that ended, the range of points fitted, and chi2.
    """
    theta = solver.best[0]
    status, first, stop, chi2 = UNSETTLED, 0, -1, np.nan
    for turn in range(_ROUNDS):
        low, high = window(curve, count, theta[T0] + phases[0], theta[T0] + phases[1])
        if turn >= _FREE_ROUNDS:
            low, high = max(first, low), min(stop, high)
        if low == first and high == stop:
            return status, first, stop, chi2
        first, stop = low, high
        if stop - first < 4:
            return FEW_POINTS, first, stop, chi2
        status, chi2 = _refine(templates, curve, first, stop, solver.best, solver)
    return UNSETTLED, first, stop, chi2


@helper
def _deviance(
    templates: Templates, curve: Curve, first: int, stop: int, theta: Floats, solver: Solver
) -> float:
    """-2 ln(likelihood), less a constant. Chi2 alone would favour a large x1, for its large model errors."""
    evaluate(templates, curve, first, stop, theta)
    weigh(templates, curve, first, stop, theta)
    return normal_equations(curve, first, stop, solver.there) + log_determinant(curve, first, stop)


@helper
def challenge(
    templates: Templates,
    curve: Curve,
    count: int,
    phases: _Range,
    fitted: tuple[int, int, float],
    solver: Solver,
) -> float:
    """Replace `solver.best` by any clearly likelier fit that selects the same points, and return chi2.

    `fitted` is the range of points and their chi2. Sparse light curves often have a second minimum.
    """
    first, stop, chi2 = fitted
    best, rival = solver.best, solver.rival
    earliest, latest = curve.time[stop - 1] - phases[1], curve.time[first] - phases[0]
    if first > 0:
        earliest = max(earliest, curve.time[first - 1] - phases[0])
    if stop < count:
        latest = min(latest, curve.time[stop] - phases[1])
    steps = int(max(latest - earliest, 0.0) / _GRID_DAYS) + 1
    t0, deviance = best[0, T0], _deviance(templates, curve, first, stop, best[0], solver)
    for n in range(-3, steps):
        if chi2 < 1.0:
            break
        rival[0, T0] = (
            t0 + (n + 2) * _NEAR_DAYS if n < 0 else earliest + (n + 0.5) * (latest - earliest) / steps
        )
        rival[0, AMPLITUDE], rival[0, X1], rival[0, COLOUR] = best[0, AMPLITUDE], 0.0, 0.0
        status, found = _refine(templates, curve, first, stop, rival, solver)
        low, high = window(curve, count, rival[0, T0] + phases[0], rival[0, T0] + phases[1])
        if status != FITTED or low != first or high != stop:
            continue
        score = _deviance(templates, curve, first, stop, rival[0], solver)
        if score < deviance - 1.0:
            chi2, deviance = found, score
            for k in range(5):
                for m in range(4):
                    best[k, m] = rival[k, m]
    return chi2
