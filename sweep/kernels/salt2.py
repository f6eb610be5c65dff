"""Fit t0, x0, x1 and c of many light curves at fixed redshifts.

The estimate is sncosmo's: minimize chi2 with the model's covariance and the choice of points held at the
last estimate, and repeat until neither changes.
"""

import numpy as np
from numpy.typing import NDArray

from sweep.kernels.compiler import Floats, Ints, helper, kernel
from sweep.kernels.salt2_minimize import Solver, at_limit, factorize, minimize, solve
from sweep.kernels.salt2_model import (
    AMPLITUDE,
    COLOUR,
    FADING,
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

#: How a fit ends. Only FITTED has parameters.
FITTED, SKIPPED, NO_BANDS, FAINT, FEW_POINTS, RUNAWAY, UNSETTLED, UNCONSTRAINED = range(8)
#: The columns of `fit`'s results, after the four parameters.
CHI2, POINTS, FIRST_TIME, LAST_TIME, SNR_BEST, SNR_SECOND, UNUSABLE, REPEATED = range(4, 12)
RESULT_COLUMNS = 12

_STARTS = 3  # peaks of the search that are followed up, at most
_SEARCH_STEP = 2.0  # rest days
#: Until there is a model to take errors from, no point is trusted to better than this fraction.
_FLOOR = 0.05
_ROUNDS = 20
#: After this many rounds points may leave the fit but not return, so that none flips for ever.
_FREE_ROUNDS = 5
#: The covariance has settled when no parameter moves by more than this many sigma, as in sncosmo.
_SETTLED = 0.1
#: In chi2: 0.01 sigma.
_TOLERANCE = 1e-4


@helper
def _window(curve: Curve, count: int, low: float, high: float) -> tuple[int, int]:
    """The range of points whose times lie strictly between `low` and `high`."""
    first = 0
    while first < count and curve.time[first] <= low:
        first += 1
    stop = first
    while stop < count and curve.time[stop] < high:
        stop += 1
    return first, stop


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
def _trust_data(curve: Curve, first: int, stop: int, floor: float) -> None:
    """Weigh points without the model's errors, but with a fraction `floor` of the flux added to theirs."""
    for i in range(first, stop):
        curve.weight[i] = 1.0 / (curve.variance[i] + (floor * curve.flux[i]) ** 2)
        curve.lever[i] = 0.0
    for b in range(curve.used.size):
        curve.shared[b] = 0.0


@helper
def _search(curve: Curve, count: int, shape: Floats, origin: float, rate: float, peaks: Floats) -> None:
    """Slide a typical light curve along the data, and keep the places where it explains most.

    `shape` (B, P) starts at phase `origin`, with `rate` entries a day. Each row of `peaks` becomes the
    fall in chi2, t0 and x0, best first.
    """
    span = (shape.shape[1] - 1) / rate
    for k in range(_STARTS):
        peaks[k, 0] = 0.0
    first = stop = 0
    edge = curve.time[0] - span
    earlier = gain = amplitude = 0.0
    while first < count:
        if first == stop:  # leap the gap between two seasons
            edge = max(edge, curve.time[first] - span)
        edge += _SEARCH_STEP
        while first < count and curve.time[first] <= edge:
            first += 1
        while stop < count and curve.time[stop] < edge + span:
            stop += 1
        overlap = norm = 0.0
        for i in range(first, stop):
            model = shape[curve.band[i], int((curve.time[i] - edge) * rate + 0.5)]
            overlap += curve.weight[i] * model * curve.flux[i]
            norm += curve.weight[i] * model * model
        found = overlap * overlap / norm if overlap > 0.0 and norm > 0.0 else 0.0
        if gain > earlier and gain >= found and gain > peaks[_STARTS - 1, 0]:
            k = _STARTS - 1
            while k > 0 and gain > peaks[k - 1, 0]:
                for m in range(3):
                    peaks[k, m] = peaks[k - 1, m]
                k -= 1
            peaks[k, 0], peaks[k, 1], peaks[k, 2] = gain, edge - _SEARCH_STEP - origin, amplitude
        earlier, gain, amplitude = gain, found, overlap / norm


@helper
def _start(
    templates: Templates,
    curve: Curve,
    count: int,
    theta: Floats,
    solver: Solver,
    shape: Floats,
    peaks: Floats,
) -> bool:
    """Set `theta` to the best rough fit of all the points. False if no light curve fits better than none."""
    _trust_data(curve, 0, count, _FLOOR)
    for b in range(curve.used.size):
        if curve.used[b]:
            dimming = np.exp(-curve.dimming[b, NODES // 2])
            for p in range(curve.table.shape[1]):
                total = 0.0
                for j in range(NODES):
                    total += curve.table[b, p, j]
                shape[b, p] = dimming * total
            for p in range(curve.table.shape[1], shape.shape[1]):
                shape[b, p] = shape[b, p - 1] * (1.0 - FADING * templates.phase_step)
    _search(curve, count, shape, templates.phase_start, 1.0 / templates.phase_step, peaks)
    span = (shape.shape[1] - 1) * templates.phase_step
    best, rough = 0.0, peaks[_STARTS]
    for k in range(_STARTS):
        if not peaks[k, 0] > 0.5 * peaks[0, 0]:
            break
        rough[T0], rough[AMPLITUDE], rough[X1], rough[COLOUR] = peaks[k, 1], np.log(peaks[k, 2]), 0.0, 0.0
        low = rough[T0] + templates.phase_start
        first, stop = _window(curve, count, low - 0.2 * span, low + 1.2 * span)
        evaluate(templates, curve, first, stop, rough)
        gain = -minimize(templates, curve, first, stop, rough, solver, 0.05)
        for i in range(first, stop):
            gain += curve.weight[i] * curve.flux[i] ** 2
        if gain > best:
            best = gain
            for m in range(4):
                theta[m] = rough[m]
    return best > 0.0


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
    _trust_data(curve, first, stop, 0.0)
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
        low, high = _window(curve, count, theta[T0] + phases[0], theta[T0] + phases[1])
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
        np.empty((9, 4)), np.empty((9, 4)), np.empty((4, 4)), np.empty(4), np.empty(4), np.empty(4)
    )
    shape, peaks, theta = np.empty((bands, 2 * length)), np.empty((_STARTS + 1, 4)), np.empty(4)
    usable, spread = np.empty(most, np.int64), np.empty((4, 4))
    for n in range(z.size):
        result = results[n]
        if not (z[n] > 0.0 and mwebv[n] >= 0.0):
            continue
        count, ascending = 0, True
        for i in range(starts[n], starts[n + 1]):
            # Times past 1e9 are not days, and the search could not step through them.
            if abs(time[i]) < 1e9 and abs(flux[i]) < np.inf and abs(zp[i]) < np.inf and 0.0 < flux_err[i] < np.inf:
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
        if not _start(templates, curve, count, theta, solver, shape, peaks):
            status[n] = UNCONSTRAINED
            continue
        status[n], first, stop, chi2 = _settle(templates, curve, count, phases, theta, solver, spread)
        if status[n] != FITTED:
            continue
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
