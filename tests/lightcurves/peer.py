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


def fit_lc(data, model, **options):
    """sncosmo's result from its own starting point, or None where it gives up."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = sncosmo.fit_lc(data, model, PARAMETERS, modelcov=True, **options)[0]
    except (RuntimeError, ValueError, sncosmo.fitting.DataQualityError):
        return None
    return result if result.success else None


def compare(ours, points, source):
    """Refit the points of each of our fits with sncosmo. `points(id)` gives an object's photometry.

    Returns, for each fit that sncosmo finishes:

    shift, error
        The largest difference of a parameter (in sigma), and of its error (as a fraction).
    excess
        Our chi2 less sncosmo's.
    constrained
        Our fit has points on both sides of the peak, and errors under 1 in x1 and 2 days in t0.
    sound
        sncosmo's iteration converged, and did not stop at the cliff where its model ends.
    same_problem
        It is sound, and the phase range about its t0 holds the points that were fitted and no others.
    """
    model, rows, cuts = dusty(source), {}, Cuts()
    for fit in ours.itertuples():
        model.update({"z": fit.z_hel, "mwebv": fit.mwebv})
        data = usable_points(points(fit.id), model, cuts)
        fitted = np.array((data["time"] > fit.first_time - 1e-6) & (data["time"] < fit.last_time + 1e-6))
        assert fitted.sum() == fit.ndof + 4
        if (result := fit_lc(data[fitted], model)) is None:
            continue
        scale = np.array([1, SNANA_X0_FACTOR, 1, 1])
        values, errors = result.parameters[1:5] * scale, np.array(list(result.errors.values())) * scale
        phase = np.array(data["time"] - values[0]) / (1 + fit.z_hel)
        sound = (
            result.nfit < MAX_ITERATIONS
            and _within(phase[fitted], source.minphase(), source.maxphase() - 0.01).all()
        )
        rows[fit.id] = {
            "shift": np.max(np.abs([getattr(fit, name) for name in PARAMETERS] - values) / errors),
            "error": np.max(np.abs([getattr(fit, f"{name}_err") for name in PARAMETERS] / errors - 1)),
            "excess": fit.chi2 - result.chisq,
            "constrained": fit.first_time < fit.t0 < fit.last_time and fit.x1_err < 1 and fit.t0_err < 2,
            "sound": sound,
            "same_problem": sound and (_within(phase, *cuts.phase_range) == fitted).all(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _within(values, low, high):
    return (low < values) & (values < high)


def points_by_id(photometry, metadata):
    """A function from an object's id to its points."""
    batches = read_lightcurves(photometry, metadata)
    places = {name: (batch, index) for batch in batches for index, name in enumerate(batch.objects["id"])}
    return lambda name: places[name][0].points(places[name][1])
