"""A small analytic SALT2-like model, for tests that need no downloaded data.

Its bands are the Bessell ones that ship inside sncosmo, so they work offline and in any process.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import sncosmo

from sweep.lightcurves.models import SNANA_X0_FACTOR

BANDS = ("bessellb", "bessellv", "bessellr", "besselli")
PHASE = np.arange(-20.0, 51.0)
WAVE = np.arange(2000.0, 9201.0, 50.0)


def _spectra(stretch=1.0):
    """A pulse that cools as it fades, with one broad line. At x0 = 1 it peaks at B = 10.5, like SALT2."""
    phase, wave = PHASE[:, None] / stretch, WAVE[None, :]
    age = np.clip((phase + 20.0) / 20.0, 0.0, None)
    pulse = age**3 * np.exp(3.0 * (1.0 - age))
    colour = np.exp(-0.5 * (np.log(wave / (4100.0 + 20.0 * phase)) / 0.33) ** 2)
    line = 1.0 - 0.3 * np.exp(-0.5 * ((wave - 6150.0) / 120.0) ** 2)
    return 0.378 * pulse * colour * line


def _write_grid(path, values):
    phase, wave = np.meshgrid(PHASE, WAVE, indexing="ij")
    values = np.broadcast_to(values, phase.shape)
    np.savetxt(path, np.column_stack([phase.ravel(), wave.ravel(), values.ravel()]), fmt="%.7g")


def write_model(folder, kind="salt2"):
    """Write the model as a "salt2" or "salt3" directory for `load_source`, and return the directory."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    m0 = _spectra()
    m1 = 0.1 * m0 + 0.5 * (_spectra(1.1) - _spectra(0.9))
    relative = (0.015 + 0.0004 * np.abs(PHASE[:, None]) + 0.01 * (WAVE / 9000.0)) ** 2
    errors = {"variance_0": relative, "variance_1": 0.1 * relative, "covariance_01": 0.05 * relative}
    grids = {"template_0": m0, "template_1": m1}
    if kind == "salt2":
        grids |= {f"lc_relative_{name}": values for name, values in errors.items()}
        grids["lc_dispersion_scaling"] = 1.2
    else:
        grids |= {f"lc_{name}": values * m0**2 for name, values in errors.items()}
    for name, values in grids.items():
        _write_grid(folder / f"{kind}_{name}.dat", values)
    dispersion = 0.015 + 0.1 * np.exp(-(WAVE - 2000.0) / 600.0)
    np.savetxt(folder / f"{kind}_color_dispersion.dat", np.column_stack([WAVE, dispersion]))
    (folder / f"{kind}_color_correction.dat").write_text(
        "2\n-0.4\n0.1\nSalt2ExtinctionLaw.version 1\n"
        "Salt2ExtinctionLaw.min_lambda 2800\nSalt2ExtinctionLaw.max_lambda 7000\n"
    )
    return folder


def contaminant():
    """A slow, red transient with a plateau, like a SN II, as an sncosmo source."""
    phase, wave = np.arange(-15.0, 121.0, 2.0), np.arange(1500.0, 11001.0, 100.0)
    pulse = (1.0 - np.exp(-(phase + 15.0) / 4.0)) * np.exp(-(phase + 15.0) / 45.0)
    colour = np.exp(-0.5 * (np.log(wave / (4500.0 + 15.0 * phase[:, None])) / 0.45) ** 2)
    return sncosmo.TimeSeriesSource(phase, wave, 0.44e-12 * pulse[:, None] * colour, zero_before=True)


def dusty(source):
    """An sncosmo model of a source behind Milky Way dust, whose parameter is `mwebv`."""
    return sncosmo.Model(source, effects=[sncosmo.OD94Dust()], effect_names=["mw"], effect_frames=["obs"])


def observe(source, count, *, seed=0, snr=30.0, noise=True):
    """Light curves made by sncosmo alone: plain photometry, and metadata that also holds the truth.

    `snr` is the signal-to-noise ratio of the brightest point. `true_x0` is on SNANA's scale.
    """
    rng = np.random.default_rng(seed)
    model, curves, objects = dusty(source), [], []
    salt = "x1" in model.param_names
    for index in range(count):
        z, t0, mwebv = rng.uniform(0.05, 0.5), rng.uniform(60050, 60150), rng.uniform(0, 0.2)
        x1, c = rng.uniform(-2, 2), rng.uniform(-0.2, 0.2)
        mu = 5 * np.log10(4283.0 * z * (1 + 0.77 * z)) + 25
        x0 = 10 ** (-0.4 * (mu - 19.365 - 0.14 * x1 + 3.1 * c + rng.normal(0, 0.1) - 10.635))
        model.set(z=z, t0=t0, mwebv=mwebv)
        model.update({"x0": x0 / SNANA_X0_FACTOR, "x1": x1, "c": c} if salt else {"amplitude": 0.2 * x0})
        time = np.sort(rng.uniform(60000, 60250, 160))
        band = np.resize(BANDS, time.size)
        flux = model.bandflux(band, time, zp=27.5, zpsys="ab")
        error = flux.max() / snr * rng.uniform(0.7, 1.3, time.size)
        flux = flux + noise * rng.normal(0, error)
        name = f"sn{seed}-{index}"
        points = {"object_id": name, "time": time, "band": band, "flux": flux, "flux_err": error, "zp": 27.5}
        curves.append(pd.DataFrame(points))
        objects.append(
            {"object_id": name, "z": z, "mwebv": mwebv, "class": "Ia" if salt else "II", "mu_true": mu}
            | {"field": ("DEEP", "WIDE")[index % 2], "true_t0": t0, "true_x0": x0, "true_x1": x1, "true_c": c}
        )
    return pd.concat(curves, ignore_index=True), pd.DataFrame(objects)
