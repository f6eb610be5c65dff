"""What SNANA records of a SALT model besides its surfaces, and how a model's folder is known."""

from pathlib import Path
from typing import NamedTuple

#: SNANA adds this to the magnitudes of every published SALT2 and SALT3 model; sncosmo does not.
SNANA_MAG_OFFSET = 0.27


class AddedError(NamedTuple):
    """An error (mag) that is added to the model's in bands whose mean wavelength is in a range (Angstrom)."""

    error: float = 0.0
    low: float = 0.0
    high: float = 0.0


class BandShift(NamedTuple):
    """A change to one survey's band, made in training: to its primary's magnitude, and its wavelengths."""

    survey: str
    band: str
    magnitude: float
    wavelength: float


class ModelInfo(NamedTuple):
    """What an INFO file says of a model. The defaults are for a model that has no such file."""

    mag_offset: float = SNANA_MAG_OFFSET
    colour_offset: float = 0.0
    wave_range: tuple[float, float] = (0.0, 1e9)
    error_floor: float = 0.0
    observed_error: AddedError = AddedError()
    rest_error: AddedError = AddedError()
    dispersion_max: float = 1e9
    shifts: tuple[BandShift, ...] = ()

    @classmethod
    def of(cls, source: object) -> "ModelInfo":
        """The settings of a source that `read_model_folder` made, or else the defaults."""
        return getattr(source, "snana_info", cls())


def model_kind(folder: Path) -> str | None:
    """Which of "salt2" and "salt3" has its first template in a folder, if either does."""
    kinds = (kind for kind in ("salt2", "salt3") if plain_or_gzipped(folder / f"{kind}_template_0.dat"))
    return next(kinds, None)


def plain_or_gzipped(path: Path) -> Path | None:
    """The file of this name, or else its gzipped copy, if there is either."""
    return next((file for file in (path, path.with_name(f"{path.name}.gz")) if file.is_file()), None)
