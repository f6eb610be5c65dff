"""Tabulate sncosmo's sources, bandpasses and dust laws on the kernel's wavelength grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sncosmo
from scipy.integrate import cumulative_trapezoid
from sncosmo.constants import HC_ERG_AA
from sncosmo.models import G10
from sncosmo.utils import sine_interp

from sweep.errors import SweepError
from sweep.kernels.compiler import Floats
from sweep.kernels.salt.observe import LOG_STEP, SHIFTS, ZERO_POINT, Passbands, Spectra
from sweep.lightcurves.models import load_dust, load_source

R_V = 3.1
_PHASE_STEP = 0.25  # days; interpolating a SN Ia linearly over this costs 1e-4 of its peak
_MIN_STEPS, _MAX_STEPS = 200, 4000
_TOLERANCE = 5e-4  # of the peak
_SAMPLES_PER_BIN = 6
_WAVE_LIMITS = (300.0, 60000.0)  # Angstrom


def read_source(source: Any) -> sncosmo.Source:
    """What `load_source` takes, or a file of phase, wavelength and flux as text or a FITS grid."""
    if not (isinstance(source, Path) and source.is_file()):
        return load_source(source)
    read = sncosmo.read_griddata_fits if ".fits" in source.name.lower() else sncosmo.read_griddata_ascii
    try:
        return sncosmo.TimeSeriesSource(*read(str(source)), name=source.name)
    except Exception as error:  # sncosmo's parsers raise many kinds
        raise SweepError(
            f"{source}: expected a whole grid of phase, wavelength and flux, not compressed ({error})"
        ) from None


def tabulate_bands(bands: Sequence[sncosmo.Bandpass], dust: str) -> Passbands:
    """Weights that turn bin-averaged spectra (erg/s/cm^2/A) into fluxes at `ZERO_POINT`."""
    waves = np.array([(band.minwave(), band.maxwave()) for band in bands])
    first, last = np.floor(np.log(waves) / LOG_STEP).astype(np.int64).T
    bins = np.column_stack([first - 1, last - first + 2])
    steps = np.arange(SHIFTS + 1)[:, None] / SHIFTS + np.arange(bins[:, 1].max() + 1)
    weights, extinction = [], []
    for band, start in zip(bands, bins[:, 0], strict=True):
        edges = np.exp((start + steps) * LOG_STEP)
        wave = np.linspace(band.minwave(), band.maxwave(), 10_000)
        photons = cumulative_trapezoid(wave * band(wave), wave, initial=0) / HC_ERG_AA
        unit = sncosmo.get_magsystem("ab").band_mag_to_flux(ZERO_POINT, band)
        weights.append(np.diff(np.interp(edges, wave, photons)) / unit)
        extinction.append(dust_extinction(dust, edges[:, :-1] * np.exp(0.5 * LOG_STEP)))
    return Passbands(np.array(weights, np.float32), np.array(extinction, np.float32), bins, waves)


def tabulate_sources(
    sources: Sequence[sncosmo.Source], dust: str, *, colour_scatter: bool
) -> tuple[Spectra, Floats]:
    """Tabulate one SALT source, or any number of other sources at their present parameters.

    Returns
    -------
    spectra
        Its laws are host dust per unit A_V and then, for SALT, the colour law and the nodes of the
        colour scatter, each per unit Gaussian.
    units
        Each source's table times its unit is the spectrum at an amplitude, or sncosmo's x0, of 1.
    """
    phases = np.array([(source.minphase(), source.maxphase()) for source in sources], float)
    waves = np.clip([(source.minwave(), source.maxwave()) for source in sources], *_WAVE_LIMITS)
    # A band's bins overhang its wavelengths, so the grid overhangs the sources'.
    bins = np.arange(int(np.log(waves.min()) / LOG_STEP) - 3, int(np.log(waves.max()) / LOG_STEP) + 4)
    fine = np.exp((bins[:, None] + (np.arange(_SAMPLES_PER_BIN) + 0.5) / _SAMPLES_PER_BIN) * LOG_STEP)
    tables = [_resolved(source, fine) for source in sources]
    units = np.array([np.abs(table).max() for table in tables])
    for source, unit in zip(sources, units, strict=True):
        if not 0 < unit < np.inf:
            raise SweepError(f"the source {source.name!r} has no flux, or flux that is not a number")
    flux = np.concatenate([table / unit for table, unit in zip(tables, units, strict=True)])
    flux[np.abs(flux) < 1e-15] = 0.0  # subnormal numbers are slow

    centres = np.exp((bins + 0.5) * LOG_STEP)
    laws = [dust_extinction(dust, centres) / R_V]
    if isinstance(salt := sources[0], sncosmo.SALT2Source):
        centres = np.clip(centres, salt.minwave(), salt.maxwave())
        laws.append(salt.colorlaw(centres))
        if colour_scatter:
            nodes, sigmas = G10(salt).compute_sigma_nodes()
            laws += [sine_interp(centres, nodes, one_node) for one_node in np.diag(sigmas)]
    rows = np.cumsum([0, *map(len, tables)])
    table = Spectra(flux.astype(np.float32), rows, phases, waves, np.array(laws, np.float32), int(bins[0]))
    return table, units


def _resolved(source: sncosmo.Source, fine: Floats) -> Floats:
    """`_components` at enough phases that linear interpolation between them is within `_TOLERANCE`."""
    steps = int(np.clip(round((source.maxphase() - source.minphase()) / _PHASE_STEP), _MIN_STEPS, _MAX_STEPS))
    table = _components(source, fine, steps)
    curve = np.abs(table[:, 0]).sum(axis=1)
    error = np.abs(np.diff(curve, 2)).max() / 8
    if 0 < _TOLERANCE * curve.max() < error:
        needed = steps * np.sqrt(error / (_TOLERANCE * curve.max()))
        return _components(source, fine, int(min(needed, _MAX_STEPS)))
    return table


def _components(source: sncosmo.Source, fine: Floats, steps: int) -> Floats:
    """Bin-averaged spectra, shape (steps + 1, components, bins), from samples at `fine` (bins, samples)."""
    phase = np.linspace(source.minphase(), source.maxphase(), steps + 1)
    wave = np.clip(fine.ravel(), source.minwave(), source.maxwave())

    def binned(**parameters: float) -> Floats:
        source.set(**parameters)
        return source.flux(phase, wave).reshape(-1, *fine.shape).mean(axis=2)

    if not isinstance(source, sncosmo.SALT2Source):
        return binned(**{source.param_names[0]: 1.0})[:, None]
    mean = binned(x0=1.0, x1=0.0, c=0.0)
    return np.stack([mean, binned(x1=1.0) - mean], axis=1)


def dust_extinction(law: str, wave: Floats) -> Floats:
    """Magnitudes of extinction per unit E(B-V), held level beyond the law's own range."""
    dust = load_dust(law)
    inside = np.clip(wave.ravel(), dust.minwave(), dust.maxwave())
    return -2.5 * np.log10(dust.propagate(inside, np.ones(wave.size))).reshape(wave.shape)
