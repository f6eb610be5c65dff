"""sncosmo's fit of the same points with the same model, and how far ours is from it."""

import warnings

import numpy as np
import pandas as pd
import sncosmo
from astropy.table import Table

from sweep.lightcurves.fit_batch import Cuts
from sweep.lightcurves.models import SNANA_X0_FACTOR, load_band
from sweep.lightcurves.read import read_lightcurves
from tests.lightcurves.analytic import dusty

PARAMETERS = ["t0", "x0", "x1", "c"]
#: sncosmo stops after this many fits of a light curve, and reports success even if they differ.
MAX_ITERATIONS = 22
#: Cuts that leave out no fit.
NO_CUTS = {"x1_max": 1e3, "c_max": 1e3, "min_fitprob": 0.0}


def usable_points(points, model, cuts):
    """The points in the bands that are fitted at the model's redshift, as sncosmo takes them."""
    low, high = (wave * (1 + model["z"]) for wave in cuts.wave_range)
    bands = [b for b in set(points["band"]) if low < load_band(b).wave_eff < high and model.bandoverlap(b)]
    points = points[points["band"].isin(bands)]
    return Table({name: np.array(points[name].tolist()) for name in points} | {"zpsys": ["ab"] * len(points)})


def fit_lc(data, model, modelcov=True, **options):
    """sncosmo's result from its own starting point, or None where it gives up."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = sncosmo.fit_lc(data, model, PARAMETERS, modelcov=modelcov, **options)[0]
    except (RuntimeError, ValueError, sncosmo.fitting.DataQualityError):
        return None
    return result if result.success else None


def finish(data, model, result, bounds):
    """Continue a fit that sncosmo cut short until it meets sncosmo's own test, or return it as it is.

    Such a fit mostly jumps between two points, each the best under the other's covariance. Moving the
    covariance only part of the way to each new fit ends that. Nothing of our fit is used.
    """
    if result.nfit < MAX_ITERATIONS:
        return result
    held, data = result.parameters[1:5], data.copy()
    for turn in range(60):
        data["fluxcov"] = _residuals(data, model, held)[1]
        found = fit_lc(data, model, modelcov=False, guess_t0=False, guess_amplitude=False, bounds=bounds)
        if found is None:
            break
        step = found.parameters[1:5] - held
        if (np.abs(step) <= 0.1 * np.sqrt(np.diag(found.covariance))).all():
            return found
        held = held + step / (2 + turn / 5)
    return result


def compare(ours, points, source):
    """Refit the points of each of our fits with sncosmo. `points(id)` gives an object's photometry.

    Our t0 must select the points that it was fitted to. Where sncosmo's does not, it fits again within
    the range of t0 that does, so that both solve one problem. Where it stops unconverged, `finish`
    continues it. Returns, for each fit that it reports as a success:

    shift, error
        The largest difference of a parameter (in sigma), and of its error (as a fraction).
    excess
        Our chi2 less sncosmo's under one covariance, the mean of the two fits'. sncosmo computes both.
    own_excess
        The same with each fit under its own covariance, which favours the one with larger model errors.
    raw_shift, raw_error, raw_excess, raw_own_excess
        The same four without `finish`.
    free_excess
        `own_excess` against sncosmo's first fit, whose t0 was free.
    constrained
        Our fit has points on both sides of the peak, and errors under 1 in x1 and 2 days in t0.
    settled
        sncosmo's covariance stopped changing before it ran out of iterations.
    """
    model, rows = dusty(source), {}
    for fit in ours.itertuples():
        model.update({"z": fit.z_hel, "mwebv": fit.mwebv, "x0": 1.0, "x1": 0.0, "c": 0.0})
        data = usable_points(points(fit.id), model, Cuts())
        low, high = _t0_range(fit, np.array(data["time"]))
        data = data[(data["time"] > fit.first_time - 1e-6) & (data["time"] < fit.last_time + 1e-6)]
        assert len(data) == fit.ndof + 4
        model["t0"], bounds = (low + high) / 2, None
        free = raw = fit_lc(data, model)
        if not (free and low < free.parameters[1] < high):
            bounds = {"t0": (low, high)}
            raw = fit_lc(data, model, bounds=bounds, guess_t0=False)
        if raw is None:
            continue
        rows[fit.id] = {
            **_differences(fit, finish(data, model, raw, bounds), data, model),
            **{f"raw_{name}": value for name, value in _differences(fit, raw, data, model).items()},
            "free_excess": _differences(fit, free or raw, data, model)["own_excess"],
            "constrained": fit.first_time < fit.t0 < fit.last_time and fit.x1_err < 1 and fit.t0_err < 2,
            "settled": raw.nfit < MAX_ITERATIONS,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _differences(fit, result, data, model):
    scale = np.array([1, SNANA_X0_FACTOR, 1, 1])
    values = np.array([getattr(fit, name) for name in PARAMETERS]) / scale
    errors = np.array([getattr(fit, f"{name}_err") for name in PARAMETERS]) / scale
    theirs, their_errors = result.parameters[1:5], np.sqrt(np.diag(result.covariance))
    mine, other = _residuals(data, model, values), _residuals(data, model, theirs)
    common = (mine[1] + other[1]) / 2
    return {
        "shift": np.max(np.abs(values - theirs) / their_errors),
        "error": np.max(np.abs(errors / their_errors - 1)),
        "excess": _chi2(mine[0], common) - _chi2(other[0], common),
        "own_excess": _chi2(*mine) - _chi2(*other),
    }


def _t0_range(fit, time):
    """The range of t0 that keeps the fitted points in the range of phases, and lets no others in."""
    early, late = (phase * (1 + fit.z_hel) for phase in Cuts().phase_range)
    outside = time[(time < fit.first_time - 1e-6) | (time > fit.last_time + 1e-6)]
    edges = np.concatenate([outside - early, outside - late, [fit.first_time - early, fit.last_time - late]])
    return edges[edges < fit.t0].max(), edges[edges > fit.t0].min()


def _residuals(data, model, values):
    """Data less model at these parameters, and the covariance of that."""
    model.update(dict(zip(PARAMETERS, values, strict=True)))
    with np.errstate(all="ignore"):
        flux, covariance = model.bandfluxcov(data["band"], data["time"], zp=data["zp"], zpsys="ab")
    return np.array(data["flux"]) - flux, covariance + np.diag(data["flux_err"] ** 2)


def _chi2(residuals, covariance):
    return residuals @ np.linalg.solve(covariance, residuals)


def points_by_id(photometry, metadata):
    """A function from an object's id to its points."""
    batches = read_lightcurves(photometry, metadata)
    places = {name: (batch, index) for batch in batches for index, name in enumerate(batch.objects["id"])}
    return lambda name: places[name][0].points(places[name][1])
