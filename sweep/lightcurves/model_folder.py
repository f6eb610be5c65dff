"""A folder of SALT2 or SALT3 files, gzipped or not, and the INFO file in which SNANA keeps its settings.

These keys are obeyed: `MAG_OFFSET`, `COLOR_OFFSET`, `COLORCOR_PARAMS`, `COLOR_DISP_MAX`, `RESTLAMBDA_RANGE`,
the three `MAGERR_` keys, and the `MAGSHIFT` and `WAVESHIFT` of a survey's bands.
"""

import io
import math
from pathlib import Path
from typing import Any

import sncosmo

from sweep.errors import SweepError
from sweep.lightcurves.keyed_text import keyed_lines
from sweep.lightcurves.model_info import AddedError, BandShift, ModelInfo, model_kind, plain_or_gzipped
from sweep.tables.files import read_text

#: Each kind of model, with its files by sncosmo's names for them.
_COMMON = {"m0": "template_0", "m1": "template_1", "cl": "color_correction", "cd": "color_dispersion"}
_VARIANCES = {"lcrv00": "variance_0", "lcrv11": "variance_1", "lcrv01": "covariance_01"}
_KINDS = {
    "salt2": (
        sncosmo.SALT2Source,
        _COMMON
        | {key: f"lc_relative_{name}" for key, name in _VARIANCES.items()}
        | {"errscale": "lc_dispersion_scaling"},
    ),
    "salt3": (sncosmo.SALT3Source, _COMMON | {key: f"lc_{name}" for key, name in _VARIANCES.items()}),
}


def read_model_folder(folder: Path) -> sncosmo.Source:
    """The source that a folder holds. `ModelInfo.of` gives its settings."""
    if (kind := model_kind(folder)) is None:
        wanted = " or ".join(f"{kind}_template_0.dat" for kind in _KINDS)
        raise SweepError(f"{folder}: not a model directory: it has no {wanted}")
    make, names = _KINDS[kind]
    paths = (plain_or_gzipped(folder / f"{name}.INFO") for name in (kind.upper(), "SALT2"))
    keys = _InfoKeys(path) if (path := next(filter(None, paths), None)) else None
    texts = {"cl": law} if keys and (law := keys.colour_law()) else {}
    for key in sorted(names.keys() - texts.keys()):
        if (path := plain_or_gzipped(folder / f"{kind}_{names[key]}.dat")) is None:
            raise SweepError(f"{folder}: the model is incomplete: it has no {kind}_{names[key]}.dat")
        texts[key] = read_text(path)
    try:
        files = {f"{key}file": io.StringIO(text) for key, text in texts.items()}
        source = make(name=folder.resolve().name, **files)
    except Exception as error:  # sncosmo's parser raises many kinds
        raise SweepError(f"{folder}: sncosmo cannot read this model: {error}") from None
    if keys:
        source.snana_info = keys.info()
    return source


class _InfoKeys:
    """The lines of an INFO file, each ``KEY: values``."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: list[tuple[str, list[str]]] = []
        for line in filter(lambda line: line.key, keyed_lines(path)):
            self._lines.append((line.key, []))
            for word in line.words:
                if word.endswith(":"):  # SNANA reads word by word, so a line may hold several keys
                    self._lines.append((word[:-1].upper(), []))
                else:
                    self._lines[-1][1].append(word)

    def info(self) -> ModelInfo:
        found: dict[str, Any] = {"mag_offset": 0.0}
        for name, key in (
            ("mag_offset", "MAG_OFFSET"),
            ("colour_offset", "COLOR_OFFSET"),
            ("error_floor", "MAGERR_FLOOR"),
            ("dispersion_max", "COLOR_DISP_MAX"),
        ):
            if values := self._numbers(key, 1):
                found[name] = values[0]
        if values := self._numbers("RESTLAMBDA_RANGE", 2):
            found["wave_range"] = tuple(values)
        shifts = []
        for key, words in self._lines:
            if key in ("MAGSHIFT", "WAVESHIFT", "LAMSHIFT"):
                (size,) = self._parse(key, words[2:], 1)
                change = (size, 0.0) if key == "MAGSHIFT" else (0.0, size)
                shifts.append(BandShift(words[0], words[1], *change))
        return ModelInfo(
            observed_error=AddedError(*self._numbers("MAGERR_LAMOBS", 3)),
            rest_error=AddedError(*self._numbers("MAGERR_LAMREST", 3)),
            shifts=tuple(shifts),
            **found,
        )

    def colour_law(self) -> str | None:
        """COLORCOR_PARAMS, in the form of the colour law's own file."""
        if self._numbers("COLORLAW_VERSION", 1) == [0.0]:
            raise SweepError(
                f"{self._path}: COLORLAW_VERSION 0, that of SALT2.1 and before, is not supported"
            )
        if not (first := self._numbers("COLORCOR_PARAMS", 3)):
            return None
        if first[2] < 0 or not first[2].is_integer():
            raise SweepError(f"{self._path}: COLORCOR_PARAMS cannot have {first[2]:g} coefficients")
        low, high, count, *coefficients = self._numbers("COLORCOR_PARAMS", 3 + int(first[2]))
        settings = {"version": 1, "min_lambda": low, "max_lambda": high}
        words = [int(count), *coefficients, *(f"Salt2ExtinctionLaw.{k} {v}" for k, v in settings.items())]
        return "\n".join(map(str, words))

    def _numbers(self, key: str, count: int) -> list[float]:
        words = dict(self._lines).get(key)
        return [] if words is None else self._parse(key, words, count)

    def _parse(self, key: str, words: list[str], count: int) -> list[float]:
        try:
            numbers = [float(word) for word in words[:count]]
        except ValueError:
            numbers = []
        if len(numbers) < count or not all(map(math.isfinite, numbers)):
            raise SweepError(f"{self._path}: {key} needs {count} number(s), not {' '.join(words)[:80]!r}")
        return numbers
