"""Integrate a SALT2 or SALT3 model over bandpasses once, so that no fit has to."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sweep.engine.second_process import aside
from sweep.errors import SweepError
from sweep.kernels.salt.records import ERROR_STEP, FINE_STEP, NODES, STEP, Bands, Templates
from sweep.lightcurves.band_quadrature import REACH, BandQuadrature, band_quadrature
from sweep.lightcurves.model_info import AddedError, ModelInfo
from sweep.lightcurves.models import DEFAULT_DUST, Band, Model, load_source

if TYPE_CHECKING:
    import sncosmo

    from sweep.kernels.compiler import Floats

_STRIDE = round(STEP / FINE_STEP)
_FLUX_PER_MAG = 0.4 * np.log(10)


class TemplateBank:
    """A model's tables, which grow by a band as each is first needed.

    It holds nothing of sncosmo's, so a process that has not imported that can be sent one and use it.
    sncosmo offers no public way to a model's surfaces, so this module alone reads `_model` and `_colordisp`.

    Parameters
    ----------
    model
        A SALT2 or SALT3 model.
    wave_range
        A band is fitted where its mean rest wavelength (Angstrom) is in this range, and in the model's.

    Attributes
    ----------
    name, info, phases
        The model's name, its settings, and its first and last phases.
    sncosmo_version
        That which loaded it.
    """

    def __init__(self, model: Model, wave_range: tuple[float, float]) -> None:
        import sncosmo

        if not isinstance(source := load_source(model), sncosmo.SALT2Source):
            raise SweepError(f"the model {source.name!r} is not a SALT2 or SALT3 one, so it cannot be fitted")
        self.name, self.info, self.sncosmo_version = source.name, ModelInfo.of(source), sncosmo.__version__
        self.phases, self._ends = (source.minphase(), source.maxphase()), (source.minwave(), source.maxwave())
        self._limits = np.log(np.clip(np.clip(wave_range, *self.info.wave_range), *self._ends))
        phase, times = _phases(source, "M0"), _phases(source, "LCRV00")
        self._grids = float(phase[0]), float(phase[1] - phase[0]), float(times[0]), float(times[1] - times[0])
        self._start = self._limits[0] - 2 * STEP
        self._rows = int((self._limits[1] - self._start) / STEP) + 4
        self._margin = round(REACH / FINE_STEP)
        self._fine = self._start + FINE_STEP * np.arange(-self._margin, _STRIDE * self._rows + self._margin)
        self._spectra = np.stack(
            [_surface(source, name, phase, np.exp(self._fine)) for name in ("M0", "M1")], axis=1
        )
        self._colour_law = _FLUX_PER_MAG * source.colorlaw(np.exp(self._fine))
        self._relative = not isinstance(source, sncosmo.SALT3Source)
        low, high = np.exp(self._limits) // ERROR_STEP
        wave = ERROR_STEP * np.arange(low - 2, high + 4)
        self._error_start = float(wave[0])
        errors = [_surface(source, name, times, wave) for name in ("LCRV00", "LCRV11", "LCRV01")]
        errors.append(
            _surface(source, "errscale", times, wave) if self._relative else np.ones_like(errors[0])
        )
        self._errors = np.ascontiguousarray(np.transpose(errors, (2, 0, 1)), np.float32)
        self._dispersion = np.minimum(source._colordisp(wave), self.info.dispersion_max)
        self._added_variance = _added_variance(self.info.rest_error, wave)
        self._quadratures: dict[tuple[str, str], Callable[[], BandQuadrature]] = {}
        self._bands: dict[tuple[str, str], Bands] = {}

    def request(self, band: str | Band, law: str) -> tuple[str, str]:
        """Start to load a band that `templates` will be asked for. Returns its name and the law."""
        if (key := (band if isinstance(band, str) else band.name, law)) not in self._quadratures:
            self._quadratures[key] = aside(band_quadrature, band, law)
        return key

    def templates(self, bands: Sequence[str | Band], dust: str | Sequence[str] = DEFAULT_DUST) -> Templates:
        """The kernel's tables for these bands, in this order, behind one law of dust or one for each."""
        pairs = zip(bands, [dust] * len(bands) if isinstance(dust, str) else dust, strict=True)
        # A batch may have no points, but the tables need a shape.
        keys = [self.request(*pair) for pair in pairs] or [self.request("bessellb", DEFAULT_DUST)]
        for key in keys:
            if key not in self._bands:
                self._bands[key] = self._integrate(self._quadratures[key]())
        return Templates(
            bands=Bands(*map(np.concatenate, zip(*(self._bands[key] for key in keys), strict=True))),
            errors=self._errors,
            dispersion=self._dispersion,
            added_variance=self._added_variance,
            least_variance=float(_FLUX_PER_MAG * self.info.error_floor) ** 2,
            colour_law=self._colour_law,
            colour_offset=self.info.colour_offset,
            start=float(self._start),
            fine_start=float(self._fine[0]),
            error_start=self._error_start,
            phase_start=self._grids[0],
            phase_step=self._grids[1],
            error_phase_start=self._grids[2],
            error_phase_step=self._grids[3],
            relative=self._relative,
        )

    def digest(self) -> str:
        """A hash of the model's contents, coarse enough to be the same on another machine."""
        parts = self._spectra, self._errors, self._colour_law, self._dispersion
        sums = " ".join(f"{np.abs(part).sum(dtype=float):.7e}" for part in parts)
        return f"sha256:{hashlib.sha256(f'{sums} {self.info}'.encode()).hexdigest()}"

    def _integrate(self, band: BandQuadrature) -> Bands:
        centre, low, high = np.log([band.mean_wave, *band.ends])
        photons = band.photons / 10 ** (0.4 * self.info.mag_offset)
        # On a grid in ln(wavelength) a redshift is a shift, so one set of weights serves every redshift.
        cell, share = np.divmod((band.log_wave - centre) / FINE_STEP + self._margin, 1)
        first, cells = int(cell[0]), (cell - cell[0]).astype(int)
        weights = np.zeros((cells[-1] + 2, NODES))
        np.add.at(weights, cells, band.lagrange * (photons * (1 - share))[:, None])
        np.add.at(weights, cells + 1, band.lagrange * (photons * share)[:, None])
        spectra = self._spectra.reshape(-1, self._fine.size)[:, first:]
        windows = sliding_window_view(spectra, len(weights), axis=1)[:, ::_STRIDE].swapaxes(0, 1)
        flux = (windows[: self._rows] @ weights).reshape(self._rows, -1, 2 * NODES).astype(np.float32)
        shifts = (
            max(centre - self._limits[1], high - np.log(self._ends[1])),
            min(centre - self._limits[0], low - np.log(self._ends[0])),
        )
        tables = Bands(
            flux=flux,
            node_wave=band.node_wave,
            dust=band.extinction[:-1],
            wave=centre,
            mean_dust=band.extinction[-1],
            shifts=np.array(shifts),
            unit=photons.sum(),
            added_variance=_added_variance(self.info.observed_error, band.mean_wave),
        )
        return Bands._make(np.array([table]) for table in tables)


def _phases(source: sncosmo.Source, name: str) -> Floats:
    """The phases at which a surface is tabulated."""
    phase = np.asarray(source._model[name].__getnewargs__()[0])
    if not np.allclose(np.diff(phase), phase[1] - phase[0]):
        raise SweepError(f"the model {source.name!r} has unevenly spaced phases; resample it")
    return phase


def _surface(source: sncosmo.Source, name: str, phase: Floats, wave: Floats) -> Floats:
    """A surface, held level past the model's ends so that interpolation near them stays smooth."""
    return np.asarray(source._model[name](phase, np.clip(wave, source.minwave(), source.maxwave())))


def _added_variance(added: AddedError, wave: Floats | float) -> Floats:
    return np.where((added.low <= wave) & (wave <= added.high), (_FLUX_PER_MAG * added.error) ** 2, 0.0)
