"""Fit t0, x0, x1 and c of many light curves at fixed redshifts.

The estimate is sncosmo's: minimize chi2 with the model's covariance and the choice of points held at the
last estimate, and repeat until neither changes. Times inside are rest-frame days.
"""

import numpy as np
from numpy.typing import NDArray

from sweep.kernels.compiler import Floats, Ints, helper, kernel
from sweep.kernels.salt2_minimize import Solver, at_limit, factorize, minimize, solve
from sweep.kernels.salt2_model import (
    AMPLITUDE,
    COLOUR,
    MODEL_COLUMNS,
    NODES,
    T0,
    X1,
    Curve,
    Templates,
    evaluate,
    place,
    weigh,
)
from sweep.kernels.salt2_search import STARTS, rough_fit, trust_data, window

#: How a fit ends. Only FITTED has parameters.
FITTED, SKIPPED, NO_BANDS, FAINT, FEW_POINTS, RUNAWAY, UNSETTLED, UNCONSTRAINED = range(8)
#: The columns of `fit`'s results, after the four parameters.
CHI2, POINTS, FIRST_TIME, LAST_TIME, SNR_BEST, SNR_SECOND, UNUSABLE, REPEATED = range(4, 12)
RESULT_COLUMNS = 12

_ROUNDS = 20
#: After this many rounds points may leave the fit but not return, so that none flips for ever.
_FREE_ROUNDS = 5
#: The covariance has settled when no parameter moves by more than this many sigma, as in sncosmo.
_SETTLED = 0.1
#: In chi2: 0.01 sigma.
_TOLERANCE = 1e-4
_RIVAL_DAYS = 8.0


@helper
def _signal_to_noise(curve: Curve, first: int, stop: int, result: Floats) -> None:
    """Record the highest signal-to-noise ratio, and the highest in any other band."""
    best, second, band = 0.0, 0.0, -1
    for i in range(first, stop):
        square = curve.flux[i] * abs(curve.flux[i]) / curve.variance[i]
        if square > best:
            second = second if curve.band[i] == band else best
            best, band = square, curve.band[i]
        elif curve.band[i] != band:
            second = max(second, square)
    result[SNR_BEST], result[SNR_SECOND] = np.sqrt(best), np.sqrt(second)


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
    templates: Templates,
    curve: Curve,
    first: int,
    stop: int,
    theta: Floats,
    solver: Solver,
    covariance: Floats,
) -> tuple[int, float]:
    """Fit a range of points as sncosmo does. Returns how that ended, and chi2.

    A poor fit can have several fixed points. Starting without the model's errors leads to sncosmo's.
    """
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
def _settle(
    templates: Templates,
    curve: Curve,
    count: int,
    phases: tuple[float, float],
    theta: Floats,
    solver: Solver,
    covariance: Floats,
) -> tuple[int, int, int, float]:
    """Fit the points in the range of phases until they stay the same.

    Returns how that ended, the range of points fitted, and chi2.
    """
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
        status, chi2 = _refine(templates, curve, first, stop, theta, solver, covariance)
    return UNSETTLED, first, stop, chi2


@helper
def _challenge(
    templates: Templates,
    curve: Curve,
    count: int,
    phases: tuple[float, float],
    theta: Floats,
    solver: Solver,
    covariance: Floats,
    fitted: tuple[int, int, float],
) -> float:
    """Look nearby for a clearly better fit of the same points, take it if there is one, and return chi2.

    `fitted` is the range of points and their chi2. Sparse light curves often have a second minimum.
    """
    first, stop, chi2 = fitted
    rival, spread = solver.rival[0], solver.rival[1:]
    t0, amplitude = theta[T0], theta[AMPLITUDE]
    for offset in (-_RIVAL_DAYS, 0.0, _RIVAL_DAYS):
        if chi2 < 1.0:
            break
        rival[T0], rival[AMPLITUDE], rival[X1], rival[COLOUR] = t0 + offset, amplitude, 0.0, 0.0
        status, found = _refine(templates, curve, first, stop, rival, solver, spread)
        low, high = window(curve, count, rival[T0] + phases[0], rival[T0] + phases[1])
        if status == FITTED and found < chi2 - 1.0 and low == first and high == stop:
            chi2 = found
            for k in range(4):
                theta[k] = rival[k]
                for m in range(4):
                    covariance[k, m] = spread[k, m]
    return chi2


@helper
def _load(
    templates: Templates,
    curve: Curve,
    order: Ints,
    points: tuple[Floats, NDArray[np.int16], Floats, Floats, Floats],
    z: float,
    result: Floats,
) -> int:
    """Copy to `curve` those of the points `order` (ascending in time) that can be fitted, and count them."""
    time, band, flux, flux_err, zp = points
    shift, count, scale, scaled = np.log1p(z), 0, 1.0, 0.0
    for b in range(curve.used.size):
        curve.used[b] = 0
    for n in range(order.size):
        i = order[n]
        b = band[i]
        if not templates.band_range[b, 0] < shift < templates.band_range[b, 1]:
            continue
        m = n - 1
        while m >= 0 and time[order[m]] == time[i] and (band[order[m]] != b or flux[order[m]] != flux[i]):
            m -= 1
        if m >= 0 and time[order[m]] == time[i] and flux_err[order[m]] == flux_err[i]:
            result[REPEATED] += 1
            continue
        if zp[i] != scaled:
            scale, scaled = 10.0 ** (-0.4 * zp[i]), zp[i]
        curve.time[count] = (time[i] - time[order[0]]) / (1.0 + z)
        curve.band[count], curve.used[b] = b, 1
        curve.flux[count], curve.variance[count] = scale * flux[i], (scale * flux_err[i]) ** 2
        count += 1
    return count


@kernel
def fit(
    templates: Templates,
    starts: Ints,
    points: tuple[Floats, NDArray[np.int16], Floats, Floats, Floats],
    z: Floats,
    mwebv: Floats,
    phases: tuple[float, float],
    min_snr: float,
) -> tuple[Ints, Floats, Floats]:
    """Fit every object of a batch.

    Parameters
    ----------
    templates
        The model.
    starts
        (n + 1,): object i owns points ``starts[i]:starts[i + 1]``, in any order.
    points
        Time (days), band (a position in `templates`), flux, its error, and its AB zero point.
    z, mwebv
        (n,): heliocentric redshift and Milky Way E(B-V). NaN in either skips the object.
    phases
        The range of rest-frame days from t0 that is fitted.
    min_snr
        The signal-to-noise ratio that fitted points must exceed in two bands.

    Returns
    -------
    status : (n,)
    results : (n, RESULT_COLUMNS), beginning with t0, x0, x1 and c
    covariance : (n, 4, 4), of those four
    """
    time, _, flux, flux_err, zp = points
    status = np.full(z.size, SKIPPED)
    results, covariance = np.full((z.size, RESULT_COLUMNS), np.nan), np.full((z.size, 4, 4), np.nan)
    most, bands, length = 0, templates.flux.shape[0], templates.flux.shape[2]
    last_phase = templates.phase_start + (length - 1) * templates.phase_step
    phases = max(phases[0], templates.phase_start), min(phases[1], last_phase)
    for n in range(z.size):
        most = max(most, starts[n + 1] - starts[n])
    curve = Curve(
        np.empty(most),
        np.empty(most, np.int64),
        np.empty(most),
        np.empty(most),
        np.empty(most),
        np.empty(most),
        np.empty(bands),
        np.empty((most, MODEL_COLUMNS)),
        np.empty(bands, np.int64),
        np.empty((bands, length, 2 * NODES)),
        np.empty((bands, 4, templates.errors.shape[2])),
        np.empty(bands),
        np.empty((bands, NODES)),
        np.empty((bands, NODES)),
        np.empty((bands, NODES)),
        np.empty((bands, 5)),
    )
    solver = Solver(
        np.empty((9, 4)),
        np.empty((9, 4)),
        np.empty((4, 4)),
        np.empty(4),
        np.empty(4),
        np.empty(4),
        np.empty((5, 4)),
    )
    shape, peaks, theta = np.empty((bands, 2 * length)), np.empty((STARTS + 1, 4)), np.empty(4)
    usable, spread = np.empty(most, np.int64), np.empty((4, 4))
    for n in range(z.size):
        result = results[n]
        if not (z[n] > 0.0 and mwebv[n] >= 0.0):
            continue
        count, ascending = 0, True
        for i in range(starts[n], starts[n + 1]):
            # Times past 1e9 are not days, and the search could not step through them.
            if (
                abs(time[i]) < 1e9
                and abs(flux[i]) < np.inf
                and abs(zp[i]) < np.inf
                and 0.0 < flux_err[i] < np.inf
            ):
                ascending = ascending and (count == 0 or time[i] >= time[usable[count - 1]])
                usable[count] = i
                count += 1
        result[UNUSABLE], result[REPEATED] = starts[n + 1] - starts[n] - count, 0.0
        order = usable[:count]
        if not ascending:
            order = order[np.argsort(time[order], kind="mergesort")]
        count = _load(templates, curve, order, points, z[n], result)
        _signal_to_noise(curve, 0, count, result)
        if count == 0 or result[SNR_SECOND] <= min_snr:
            status[n] = FEW_POINTS if order.size == 0 else NO_BANDS if count == 0 else FAINT
            continue
        place(templates, curve, z[n], mwebv[n])
        if not rough_fit(templates, curve, count, theta, solver, shape, peaks):
            status[n] = UNCONSTRAINED
            continue
        status[n], first, stop, chi2 = _settle(templates, curve, count, phases, theta, solver, spread)
        if status[n] != FITTED:
            continue
        chi2 = _challenge(templates, curve, count, phases, theta, solver, spread, (first, stop, chi2))
        _signal_to_noise(curve, first, stop, result)
        stretch, x0, origin = 1.0 + z[n], np.exp(theta[AMPLITUDE]), time[order[0]]
        if result[SNR_SECOND] <= min_snr:
            status[n] = FAINT
        else:
            units = (stretch, x0, 1.0, 1.0)
            for k in range(4):
                for m in range(4):
                    covariance[n, k, m] = spread[k, m] * units[k] * units[m]
            result[T0], result[AMPLITUDE] = origin + stretch * theta[T0], x0
            result[X1], result[COLOUR] = theta[X1], theta[COLOUR]
            result[CHI2], result[POINTS] = chi2, stop - first
            result[FIRST_TIME] = origin + stretch * curve.time[first]
            result[LAST_TIME] = origin + stretch * curve.time[stop - 1]
    return status, results, covariance
