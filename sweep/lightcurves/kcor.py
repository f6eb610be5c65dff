"""SNANA's kcor files, which hold a survey's filters and the magnitudes of its primary standard."""

import os
import re
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sweep.errors import SweepError
from sweep.kernels.compiler import Floats


class KcorFilter(NamedTuple):
    """One filter.

    Attributes
    ----------
    name
        Its last character is the band.
    surveys
        Those that the file says use it, in upper case.
    wave, transmission, primary
        Wavelength (Angstrom), the photon transmission there, and the primary standard's f_lambda.
    offset
        What makes the zero point of its fluxes an AB one (mag).
    """

    name: str
    surveys: tuple[str, ...]
    wave: Floats
    transmission: Floats
    primary: Floats
    offset: float

    def curve(self) -> tuple[Floats, Floats]:
        """The wavelengths and the transmission, without the zeros that pad them."""
        passing = np.flatnonzero(self.transmission > 0)
        if not passing.size:
            raise SweepError(f"the kcor file's filter {self.name} transmits nothing")
        kept = slice(max(passing[0] - 1, 0), passing[-1] + 2)
        return self.wave[kept], self.transmission[kept].clip(min=0)

    def primary_magnitude(self, shift: float) -> float:
        """The primary's AB magnitude, up to a constant, with the filter moved by `shift` Angstrom."""
        wave = self.wave + shift
        photons = np.interp(wave, self.wave, self.primary) * wave * self.transmission
        return float(-2.5 * np.log10(photons.sum() / (self.transmission / wave).sum()))


def read_kcor(path: Path) -> list[KcorFilter]:
    """The filters of a kcor file."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    path.stat()
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning), fits.open(path) as units:
            comments = [
                card.comment for card in units[0].header.cards if re.fullmatch(r"FILT\d+", card.keyword)
            ]
            zero_points, curves, primaries = (
                units[name].data for name in ("ZPoff", "FilterTrans", "PrimarySED")
            )
            wave, filters = np.array(curves.field(0), np.float64), []
            for n, row in enumerate(zero_points):
                if (name := row[0].strip()).startswith("*"):  # the same filter, seen through dust
                    continue
                surveys = re.search(r"SURVEY=(\S+)", comments[n] if n < len(comments) else "")
                filters.append(
                    KcorFilter(
                        name=name,
                        surveys=tuple(surveys[1].upper().split(",")) if surveys else (),
                        wave=wave,
                        transmission=np.array(curves.field(n + 1), np.float64),
                        primary=np.interp(wave, primaries.field(0), primaries.field(row[1].strip())),
                        offset=float(row["ZPoff(SNpot)"]) - float(row["ZPoff(Primary)"]),
                    )
                )
    except (OSError, EOFError, KeyError, IndexError, TypeError, ValueError, zlib.error) as error:
        raise SweepError(f"{path}: not a whole kcor file of SNANA's ({error})") from None
    return filters


def find_kcor(named: str, folders: list[Path]) -> Path | None:
    """The file that a header names: as written, in one of `folders`, or under $SNDATA_ROOT/kcor."""
    path = Path(os.path.expandvars(named))
    root = [Path(os.environ["SNDATA_ROOT"], "kcor")] if os.environ.get("SNDATA_ROOT") else []
    places = [folder / tail for folder in (*folders, *root) for tail in (path, path.name)]
    spellings = (
        Path(name) for place in places for name in (place, f"{place}.gz", str(place).removesuffix(".gz"))
    )
    if found := next(filter(os.path.isfile, spellings), None):
        return found
    # Two files of one name may hold different calibrations.
    deeper = [
        file for folder in root for file in folder.rglob("*") if file.name in (path.name, f"{path.name}.gz")
    ]
    return deeper[0] if len(deeper) == 1 else None
