"""What each band label stands for: a bandpass, and the zero point that makes its fluxes AB.

A kcor file that a header names is sought beside the data, in the folder above and its `kcor/`, in the
working directory, and under `$SNDATA_ROOT/kcor`. `--calibration FOLDER` looks there instead. In a kcor file,
a band is the last character of a filter's name.

With `--calibration none`, sncosmo's bands are known for LSST, DES, SDSS, ZTF, FOUNDATION and PS1MD.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from sweep.engine.second_process import aside
from sweep.errors import SweepError
from sweep.lightcurves.kcor import KcorFilter, find_kcor, read_kcor
from sweep.lightcurves.model_info import BandShift
from sweep.lightcurves.models import DEFAULT_DUST, Band, ab_offset
from sweep.lightcurves.readers.reading import Filter, Label, Origin
from sweep.lightcurves.readers.tables import PLASTICC_BANDS
from sweep.lightcurves.settings import ReadingSettings
from sweep.lightcurves.surveys import sncosmo_band
from sweep.progress import log

#: A magnitude system, perhaps with the magnitude that its standard has in the band: "vega", "bd17+9.46".
_STANDARD_MAGNITUDE = re.compile(r"[-+]\d*\.\d+$|\+\d+$")
_CHOICES = (
    "pass --calibration KCOR.fits; or --calibration none, if they are AB in sncosmo's bands; "
    "or give each band its system, as in --band B=bessellb@vega"
)


class Calibration:
    """Finds the `Filter` of each label. The parameters are those of `fit_lightcurves`.

    `shifts` gives the changes to bands with which the model was trained, once that is loaded.
    """

    def __init__(
        self,
        calibration: str | os.PathLike[str] | None,
        bands: Mapping[str, str],
        settings: ReadingSettings,
        shifts: Callable[[], Collection[BandShift]] = tuple,
    ) -> None:
        self._plain_ab = isinstance(calibration, str) and calibration.lower() == "none"
        self._given = None if calibration is None or self._plain_ab else Path(calibration).expanduser()
        self._bands = {label: _split_system(os.fspath(band)) for label, band in bands.items()}
        self._magsys, self._dust = settings.magsys, settings.dust
        self._excluded, self._shifts = set(settings.exclude_bands), shifts
        self._paths: dict[Origin, Path | None] = {}
        self._kcors: dict[Path, list[KcorFilter]] = {}
        self._own_bands: dict[str, Band] = {}

    @property
    def files(self) -> list[Path]:
        """The kcor files that have been read, and the files of the user's bands."""
        return [
            *self._kcors,
            *(Path(name) for name, _ in dict(sorted(self._bands.items())).values() if os.path.isfile(name)),
        ]

    def identity(self) -> dict[str, str]:
        """The user's choice of bands, besides the contents of `files`."""
        named = {
            label: ("a file" if os.path.isfile(name) else name, system)
            for label, (name, system) in self._bands.items()
        }
        return {f"bands.{label}": "@".join(filter(None, band)) for label, band in named.items()}

    def prepare(self, origins: Iterable[Origin]) -> None:
        """Read the kcor files of these origins, and refuse SNANA's fluxes if nothing calibrates them."""
        stated = self._plain_ab or self._magsys or any(system for _, system in self._bands.values())
        for origin in dict.fromkeys(origins):
            if self._kcor(origin) is None and origin.kind == "snana" and not stated:
                lost = f"the calibration file that its header names, {origin.kcor}, is not found; "
                raise SweepError(
                    f"{origin.folder}: {lost if origin.kcor else ''}SNANA's fluxes are in each survey's own "
                    f"bands and magnitude system: {_CHOICES}"
                )

    def announce(self, surveys: Collection[str]) -> None:
        """Say which kcor files are used, and warn of one that is for none of these surveys."""
        for path, filters in self._kcors.items():
            log.info(f"Bands and zero points come from {path}.")
            own = sorted({survey for each in filters for survey in each.surveys})
            names = [survey.upper() for survey in surveys]
            if own and names and not any(a.startswith(b) or b.startswith(a) for a in own for b in names):
                log.warning(
                    f"It is for {', '.join(own)}, but the light curves are from {', '.join(surveys)}."
                )

    def idle_exclusions(self, labels: Collection[Label]) -> list[str]:
        """The excluded bands that none of these labels is."""
        return sorted(self._excluded - {name for label in labels for name in self._spellings(label)})

    def band(self, name: str) -> str | Band:
        """What `load_band` takes for the name of a `Filter`."""
        return self._own_bands.get(name, name)

    def filter(self, label: Label) -> Filter | None:
        """What a label stands for, or None if it is excluded."""
        spellings, origin = self._spellings(label), label.origin
        if self._excluded.intersection(spellings):
            return None
        chosen, system = next((self._bands[name] for name in spellings if name in self._bands), ("", ""))
        if origin.kind == "plasticc" and label.band not in PLASTICC_BANDS:
            raise SweepError(
                f"the photometry has no zero point (zp), and its passbands are not PLAsTiCC's 0 to 5: "
                f"it has {label.band!r}"
            )
        dust, kcor = self._dust or origin.dust or DEFAULT_DUST, self._kcor(origin)
        if kcor is not None and not system and (found := self._in_kcor(kcor, label, chosen)):
            return self._from_kcor(found, kcor, dust)
        system = system or label.system or self._magsys or ""
        if origin.kind == "snana" and not (system or self._plain_ab):
            raise SweepError(
                f"{origin.folder}: the magnitude system of band {label.band} is not known; {_CHOICES}"
            )
        name = chosen or self._usual_name(label)
        magnitude, wavelength = self._shift([origin.survey.upper()], spellings)
        if wavelength:
            name = self._register(Band(f"{name} {wavelength:+g}", name, wavelength))
        if stated := _STANDARD_MAGNITUDE.search(system):
            system, magnitude = system[: stated.start()], magnitude + float(stated[0])
        offset = 0.0 if system.lower() in ("", "ab") else aside(ab_offset, self.band(name), system)()
        return Filter(name, offset - magnitude, dust)

    def _spellings(self, label: Label) -> list[str]:
        """The names by which the user may call a label. SNANA knows a filter by its last character."""
        if label.origin.kind == "plasticc" and label.band in PLASTICC_BANDS:
            return [label.band, PLASTICC_BANDS[label.band], PLASTICC_BANDS[label.band][-1]]
        return [label.band, label.band[-1:]] if label.origin.kind == "snana" else [label.band]

    def _usual_name(self, label: Label) -> str:
        origin = label.origin
        if origin.kind != "snana":
            return PLASTICC_BANDS[label.band] if origin.kind == "plasticc" else label.band
        if name := sncosmo_band(origin.survey, label.band[-1:]):
            return name
        raise SweepError(
            f"{origin.folder}: sncosmo has no bands for the survey {origin.survey!r}; pass --calibration "
            f"KCOR.fits, or name each band, as in --band {label.band[-1:]}=NAME"
        )

    def _kcor(self, origin: Origin) -> Path | None:
        if origin not in self._paths:
            path = self._given
            if not self._plain_ab and (path is None or path.is_dir()):
                here = Path(origin.folder).absolute()
                folders = [path] if path else [here, here.parent, here.parent / "kcor", Path()]
                path = find_kcor(origin.kcor, folders) if origin.kcor else None
                if self._given and path is None:
                    raise SweepError(
                        f"{self._given}: no header names a kcor file in this folder; name the file"
                    )
            self._paths[origin] = path
            if path is not None and path not in self._kcors:
                self._kcors[path] = read_kcor(path)
        return self._paths[origin]

    def _in_kcor(self, kcor: Path, label: Label, chosen: str) -> KcorFilter | None:
        """The kcor file's filter for a label. None if the user has chosen a band from elsewhere."""
        filters = self._kcors[kcor]
        wanted = chosen or (self._usual_name(label) if label.origin.kind == "plasticc" else label.band)
        found = [each for each in filters if each.name == wanted]
        if not found and (not chosen or len(chosen) == 1):
            found = [each for each in filters if each.name[-1] == wanted[-1:]]
        if not found and label.origin.kind == "plasticc" and not chosen:
            found = [each for each in filters if each.name[-1].lower() == wanted[-1]]
        if chosen:
            return found[0] if found else None
        if not found:
            raise SweepError(
                f"{kcor} has no band {label.band}, only {', '.join(each.name for each in filters)}; "
                f"is it the survey's own? --band {label.band}=NAME names the filter, and --exclude-band "
                "leaves it out"
            )
        # In a file of several instruments, a name is INSTRUMENT-BAND/LETTER.
        ours, theirs = (re.search(r"-(\w+)/.$", name) for name in (label.band, found[0].name))
        if ours and theirs and ours[1] != theirs[1]:
            raise SweepError(
                f"{kcor} is not these light curves' kcor file: their band {label.band} would be its "
                f"{found[0].name}. To use it anyway, name each filter, as in --band {label.band[-1]}=NAME"
            )
        return found[0]

    def _from_kcor(self, found: KcorFilter, kcor: Path, dust: str) -> Filter:
        magnitude, wavelength = self._shift(found.surveys, [found.name, found.name[-1]])
        name = self._register(Band(f"{found.name} of {kcor}", found.curve(), wavelength))
        primary = found.primary_magnitude(wavelength) - found.primary_magnitude(0.0)
        return Filter(name, found.offset - magnitude + primary, dust)

    def _shift(self, surveys: Collection[str], names: Collection[str]) -> tuple[float, float]:
        """What the model adds to a band's primary magnitude, and to its wavelengths."""
        shifts = [
            s for s in self._shifts() if s.band in names and set(s.survey.upper().split(",")) & set(surveys)
        ]
        return sum(shift.magnitude for shift in shifts), sum(shift.wavelength for shift in shifts)

    def _register(self, band: Band) -> str:
        return self._own_bands.setdefault(band.name, band).name


def _split_system(band: str) -> tuple[str, str]:
    """The two parts of NAME@SYSTEM."""
    name, mark, system = band.rpartition("@")
    return (name, system) if mark and not os.path.isfile(band) else (band, "")
