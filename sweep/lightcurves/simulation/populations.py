"""A population made ready to draw from: its spectra, its redshifts and its luminosities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sncosmo

from sweep.errors import SweepError
from sweep.kernels.compiler import Floats
from sweep.kernels.cosmology.distance import LIGHT_SPEED, distance_modulus
from sweep.kernels.salt.observe import Passbands, Spectra, Transients
from sweep.lightcurves.model_info import ModelInfo
from sweep.lightcurves.models import load_band
from sweep.lightcurves.simulation.distributions import cumulative_rate, draw
from sweep.lightcurves.simulation.pointings import Pointings
from sweep.lightcurves.simulation.spec import IA_MAGNITUDE, IA_RATE, SALT_KEYS, PowerLaw, Simulation
from sweep.lightcurves.simulation.spectra import read_source, tabulate_sources
from sweep.pools.columns import MB_ZERO
from sweep.pools.pool import IA
from sweep.progress import log

_MAGNITUDE_BAND = "bessellb"
#: The host_logmass at which the mass step lies.
_STEP_LOGMASS = 10.0


@dataclass(frozen=True)
class Model:
    """One population of a spec, with its sources tabulated.

    Attributes
    ----------
    name
        The population's key in the spec.
    sources
        The name of each source.
    salt
        Whether the source is a SALT2 or SALT3 one.
    info
        What a SALT folder's INFO file says. The fit obeys its offsets, so the simulation must too.
    units
        Per source, what turns an sncosmo amplitude into a scale of `spectra`.
    zero_points
        Per source, the peak magnitude at an sncosmo amplitude of 1.
    redshifts, cumulative
        Transients below each redshift, per square degree and day.
    t0_range
        The days between which sncosmo's t0 is drawn.
    """

    name: str
    sources: tuple[str, ...]
    salt: bool
    info: ModelInfo
    spectra: Spectra
    units: Floats
    zero_points: Floats
    redshifts: Floats
    cumulative: Floats
    t0_range: tuple[float, float]

    def expected(self, area: float) -> float:
        """The mean number of transients, seen or not, in `area` square degrees."""
        return float(self.cumulative[-1] * area * (self.t0_range[1] - self.t0_range[0]))


def prepare_model(spec: Simulation, name: str, pointings: Pointings, bands: Passbands) -> Model:
    """Load and tabulate one population's sources, and check its settings against their kind."""
    population = spec.populations[name]
    sources = _sources(spec, name)
    salt, info = isinstance(sources[0], sncosmo.SALT2Source), ModelInfo.of(sources[0])
    spectra, units = tabulate_sources(sources, spec.dust, colour_scatter=population.colour_scatter)
    zero_points = [MB_ZERO - info.mag_offset] if salt else [_peak_magnitude(source) for source in sources]
    rate = population.rate or (IA_RATE if salt else (PowerLaw(value=1.0),))
    # By default, every t0 that could put some phase of a source into some visit.
    times = pointings.visits.time
    reach = spectra.phases[:, :, None] * (1 + np.array(population.z_range))
    t0_range = spec.cadence.t0_range or (times.min() - reach.max(), times.max() - reach.min())
    names = tuple(str(source.name or name) for source in sources)
    _note_coverage(name, spectra, bands, pointings.bands, population.z_range)
    redshifts, cumulative = cumulative_rate(rate, population.z_range, spec.cosmology)
    return Model(
        name, names, salt, info, spectra, units, np.array(zero_points), redshifts, cumulative, t0_range
    )


def _sources(spec: Simulation, name: str) -> list[sncosmo.Source]:
    population, where = spec.populations[name], f"populations.{name}"
    if population.source is None and (population.label or name) != IA:
        raise SweepError(f"{where} needs a source: only the class {IA} has a default")
    sources = [read_source(source) for source in population.sources]
    if any(isinstance(source, sncosmo.SALT2Source) for source in sources):
        if len(sources) > 1:
            raise SweepError(f"{where}: a SALT source needs a population of its own")
        if population.parameters:
            raise SweepError(f"{where}: a SALT source takes the keys x1 and c, not parameters")
        return sources
    if stray := sorted(SALT_KEYS & population.model_fields_set):
        raise SweepError(f"{where}: {stray[0]} is for SALT sources, which {sources[0].name!r} is not")
    if population.magnitude is None:
        raise SweepError(f"{where} needs a magnitude: its luminosity function, in absolute B at peak")
    if population.rate is None and population.count is None:
        raise SweepError(f"{where} needs a rate or a count")
    for source in sources:
        shapes = source.param_names[1:]
        if unknown := sorted(population.parameters.keys() - set(shapes)):
            known = ", ".join(shapes) or "none but its amplitude"
            raise SweepError(
                f"{where}: {source.name!r} has no parameter {unknown[0]!r} to set; it has {known}"
            )
        source.set(**population.parameters, **{source.param_names[0]: 1.0})
    return sources


def _peak_magnitude(source: sncosmo.Source) -> float:
    band = load_band(_MAGNITUDE_BAND)
    if source.minwave() > band.minwave() or source.maxwave() < band.maxwave():
        raise SweepError(f"the source {source.name!r} does not cover the B band, which sets its luminosity")
    # Not sncosmo's peakmag, whose steps of a day are too long for the fastest transients.
    peak = source.bandflux(band, np.linspace(source.minphase(), source.maxphase(), 1000), 0.0, "ab").max()
    if not peak > 0:
        raise SweepError(f"the source {source.name!r} has no flux in the B band, which sets its luminosity")
    return float(-2.5 * np.log10(peak))


def _note_coverage(
    name: str, spectra: Spectra, bands: Passbands, names: tuple[str, ...], z_range: tuple[float, float]
) -> None:
    """Say where a band leaves the wavelengths of a source, because its points are then left out."""
    highest = bands.waves[:, 0] / spectra.waves[:, 0].max() - 1
    lowest = bands.waves[:, 1] / spectra.waves[:, 1].min() - 1
    gaps = [f"{band} above z = {z:.2f}" for band, z in zip(names, highest, strict=True) if z < z_range[1]]
    gaps += [f"{band} below z = {z:.2f}" for band, z in zip(names, lowest, strict=True) if z > z_range[0]]
    if gaps:
        log.info(f"{name}: points beyond a source's wavelengths are left out ({', '.join(gaps)}).")


def draw_transients(
    spec: Simulation, model: Model, pointings: Pointings, size: int, rng: np.random.Generator
) -> tuple[Transients, dict[str, Any]]:
    """Draw `size` transients: what the kernel needs of them, and their metadata columns."""
    population, cadence, visits = spec.populations[model.name], spec.cadence, pointings.visits
    source = rng.integers(len(model.sources), size=size)
    pointing = rng.integers(len(pointings), size=size)
    mwebv = draw(cadence.mwebv, size, rng).clip(0) if cadence.mwebv else pointings.mwebv[pointing]

    z = np.interp(rng.uniform(0, model.cumulative[-1], size), model.cumulative, model.redshifts)
    uncorrected = rng.normal(0, spec.vpec_err, size)
    vpec = uncorrected + rng.normal(0, np.sqrt(spec.vpec**2 - spec.vpec_err**2), size)
    z_hel = (1 + z) * (1 + vpec / LIGHT_SPEED) - 1
    mu = distance_modulus(z, spec.cosmology.w, spec.cosmology.om) + 5 * np.log10((1 + z_hel) / (1 + z))
    if cadence.first_phase:
        t0 = visits.time[visits.starts[pointing]] - rng.uniform(*cadence.first_phase, size) * (1 + z_hel)
    else:
        t0 = rng.uniform(*model.t0_range, size)

    magnitude = draw(population.magnitude or IA_MAGNITUDE, size, rng)
    lensing = rng.normal(0, spec.lensing * z)
    peak = magnitude + mu + lensing
    strengths = np.empty((size, len(model.spectra.laws)))
    strengths[:, 0] = host_av = rng.exponential(population.host_av, size)
    x1 = c = np.full(size, np.nan)
    if model.salt:
        x1, c = draw(population.x1, size, rng), draw(population.c, size, rng)
        peak += population.beta * c - population.alpha * x1
        strengths[:, 1] = c - model.info.colour_offset
        strengths[:, 2:] = rng.standard_normal((size, strengths.shape[1] - 2))
    optional: dict[str, Any] = {}
    mass_step = np.zeros(size)
    if cadence.dereddened:
        optional["flux_dereddened"] = np.ones(size, np.int8)
    if spec.idsurvey is not None:
        optional["idsurvey"] = np.full(size, spec.idsurvey)
    if masses := spec.host_masses(model.name):
        # A stream of their own, so that giving a spec hosts changes no other draw.
        optional["host_logmass"] = logmass = draw(masses, size, rng.spawn(1)[0])
        mass_step -= 0.5 * population.gamma * np.sign(logmass - _STEP_LOGMASS)
        peak += mass_step
    amplitude = 10 ** (-0.4 * (peak - model.zero_points[source]))

    columns = {
        "z": (1 + z) * uncorrected / LIGHT_SPEED + z,
        "z_hel": z_hel,
        "vpec_err": np.full(size, spec.vpec_err),
        "mwebv": mwebv,
        "mu_true": mu,
        **optional,
        "source": source,
        "pointing": pointing,
        "true_redshift": z,
        "true_vpec": vpec,
        "true_lensing": lensing,
        "true_magnitude": magnitude,
        "true_host_av": host_av,
        "true_t0": t0,
        "true_amplitude": amplitude,
        "true_x0": amplitude * (10 ** (0.4 * model.info.mag_offset) if model.salt else np.nan),
        "true_x1": x1,
        "true_c": c,
        "true_alpha": np.full(size, population.alpha if model.salt else np.nan),
        "true_beta": np.full(size, population.beta if model.salt else np.nan),
        "true_mass_step": mass_step,
    }
    scale = amplitude * model.units[source]
    dust = np.zeros(size) if cadence.dereddened else mwebv
    return Transients(source, pointing, z_hel, t0, scale, x1, dust, strengths), columns
