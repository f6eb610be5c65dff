"""SNANA's pairs of HEAD and PHOT FITS files."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.errors import SweepError
from sweep.kernels.compiler import Ints
from sweep.lightcurves import batch
from sweep.lightcurves.readers.metadata import FactColumns
from sweep.lightcurves.readers.reading import Context, Label, Origin, Reading
from sweep.lightcurves.readers.snana import Ignored, Keywords, snana_objects, with_fields
from sweep.lightcurves.readers.tables import SEPARATOR_TIME
from sweep.pools.truth import gentype_names
from sweep.tables.aliases import PHOTOMETRY, find_column
from sweep.tables.files import is_gzipped, open_bytes

if TYPE_CHECKING:
    from astropy.io.fits import Header

_FILE = re.compile(r"(.*)(HEAD|PHOT)(\.FITS)(\.gz)?", re.IGNORECASE)


def is_snana_fits(path: Path) -> bool:
    """Whether a file is named as SNANA names its HEAD and PHOT files."""
    return _FILE.fullmatch(path.name) is not None


def partner(path: Path, part: str) -> Path:
    """The "HEAD" or "PHOT" file of the pair that `path` belongs to. Either may be gzipped."""
    path.stat()
    stem, own, suffix, _ = cast(re.Match[str], _FILE.fullmatch(path.name)).groups()
    name = f"{stem}{part if own.isupper() else part.lower()}{suffix}"
    for candidate in (path.with_name(name), path.with_name(f"{name}.gz")):
        if candidate.is_file():
            return candidate
    raise SweepError(f"{path}: its {part} file, {name}, is not beside it")


class _Layout(NamedTuple):
    """Where a FITS file's table starts, the type of its rows, and their number."""

    offset: int
    dtype: np.dtype
    rows: int


class SnanaPair:
    """One HEAD file, with a row per object, and its PHOT file.

    Attributes
    ----------
    files
        Those that the light curves depend on.
    columns, origins, objects
        What the HEAD file holds, what it says of the fluxes, and its objects in the order of the PHOT file.
    sequential
        Whether the PHOT file is gzipped, so that `pieces` must read it.
    """

    def __init__(self, head: Path, context: Context) -> None:
        self._head, self._phot = head, partner(head, "PHOT")
        with _open_table(head) as (header, layout, file):
            rows = np.frombuffer(file.read(layout.rows * layout.dtype.itemsize), layout.dtype, layout.rows)
        names = layout.dtype.names or ()
        if missing := [name for name in ("SNID", "PTROBS_MIN", "PTROBS_MAX") if name not in names]:
            raise SweepError(f"{head}: not an SNANA HEAD file: it has no {missing[0]} column")
        order = np.argsort(rows["PTROBS_MIN"], kind="stable")
        self._first = rows["PTROBS_MIN"][order].astype(np.int64) - 1
        self._sizes = np.maximum(rows["PTROBS_MAX"][order] - self._first, 0)
        self.columns = [columns := FactColumns.choose(str(head), names, context.choices, positions=True)]
        cells = {}
        for fact, name in columns.names.items():
            values = rows[name][order]
            is_text = name in columns.text and values.dtype.kind != "f"
            cells[fact] = _text(values) if is_text else values.astype(np.float64)
        keywords = Keywords.read(header, head)
        facts = columns.facts(pd.DataFrame(cells), context.namer, gentype_names(head))
        self.origins, self.objects = [keywords.origin], snana_objects(facts, [keywords], context)
        self.ignored = Ignored.beside([head], Path(str(header.get("VERSION"))).name)
        self.files = [head, self._phot, *self.ignored.files]
        self.sequential = is_gzipped(self._phot)

    def pieces(self) -> Iterator["FitsPiece"]:
        """Runs of objects, by their position in the file: a HEAD file that keeps few leaves wide gaps."""
        first, sizes = self._first, self._sizes
        with _open_table(self._phot) as (_, layout, file):
            if (wrong := (sizes > 0) & ((first < 0) | (first + sizes > layout.rows))).any():
                name = self.objects["id"].iloc[wrong.argmax()]
                raise SweepError(f"{self._head}: the points of {name} lie outside {self._phot.name}")
            for chosen in pd.Series(first).groupby(first // batch.BATCH_POINTS).indices.values():
                low = max(int(first[chosen[0]]), 0)
                length = max(int((first + sizes)[chosen].max()) - low, 0)
                span = _Layout(layout.offset + low * layout.dtype.itemsize, layout.dtype, length)
                yield FitsPiece(
                    path=self._phot.absolute(),
                    span=span,
                    block=_read_span(file, span) if self.sequential else None,
                    objects=self.objects.iloc[chosen].reset_index(drop=True),
                    first=first[chosen] - low,
                    sizes=sizes[chosen],
                    origin=self.origins[0],
                    ignored=self.ignored,
                )


@dataclass(frozen=True)
class FitsPiece:
    """Some objects, and the rows of a PHOT file that hold their points. `block` is those, if already read."""

    path: Path
    span: _Layout
    block: np.ndarray | None
    objects: pd.DataFrame
    first: Ints
    sizes: Ints
    origin: Origin
    ignored: Ignored

    def read(self, context: Context) -> Reading:
        """The light curves."""
        block = self.block
        if block is None:
            with open_bytes(self.path) as file, _damage_explained(self.path):
                block = _read_span(file, self.span)
        starts = np.concatenate([[0], np.cumsum(self.sizes)])
        index = np.arange(starts[-1]) + np.repeat(self.first - starts[:-1], self.sizes)
        header = block.dtype.names or ()

        def column(key: str) -> np.ndarray:
            aliases = context.choices.aliases(key, PHOTOMETRY)
            if (name := find_column(header, aliases, str(self.path))) is None:
                raise SweepError(f"{self.path}: not an SNANA PHOT file: it has no column for {key}")
            return block[name][index]

        points = {key: column(key).astype(np.float64) for key in ("time", "flux", "flux_err")}
        if (points["time"] == SEPARATOR_TIME).any():
            raise SweepError(f"{self.path}: its HEAD file's pointers do not match the objects in it")
        label, bands = _factorized(column("band"))
        observed = np.flatnonzero(self.sizes if "FIELD" in header else [])
        fields = _text(block["FIELD"][index[starts[observed]]]) if observed.size else []
        reading = Reading(
            objects=with_fields(self.objects, pd.Series(fields, observed, "string")),
            starts=starts,
            label=label,
            zp=np.repeat(self.objects["zp"].to_numpy(), self.sizes),
            labels=tuple(Label(self.origin, band) for band in bands),
            **points,
        )
        flagged = "PHOTFLAG" in header and (context.photflag_mask or self.ignored.mask)
        return self.ignored.apply(
            reading, column("photflag") if flagged else np.zeros(index.size), context.photflag_mask
        )


def _factorized(column: np.ndarray) -> tuple[Ints, list[str]]:
    """Each cell's position among the distinct ones, and those. NumPy would sort them, which is far slower."""
    cells = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(column.itemsize), column.size, [None, pa.py_buffer(column)]
    )
    encoded = cells.dictionary_encode()
    distinct = np.frombuffer(b"".join(encoded.dictionary.to_pylist()), column.dtype)
    return encoded.indices.to_numpy().astype(np.int64), list(_text(distinct))


def _text(column: np.ndarray) -> pd.api.extensions.ExtensionArray:
    if column.dtype.kind != "S":
        return pd.array(column.astype(str), "string")
    return pd.array([cell.decode("latin-1").strip() for cell in column.tolist()], "string")


def _read_span(file: IO[bytes], span: _Layout) -> np.ndarray:
    file.seek(span.offset)
    return np.frombuffer(file.read(span.rows * span.dtype.itemsize), span.dtype, span.rows)


@contextmanager
def _open_table(path: Path) -> Iterator[tuple["Header", _Layout, IO[bytes]]]:
    """A file's keywords, its table's layout, and the file at that table. astropy would unzip it all."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    with open_bytes(path) as file, _damage_explained(path):
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            keywords, table = fits.Header.fromfile(file), fits.Header.fromfile(file)
            numbers = range(1, table["TFIELDS"] + 1)
            columns = fits.ColDefs([fits.Column(table[f"TTYPE{i}"], table[f"TFORM{i}"]) for i in numbers])
        yield keywords, _Layout(file.tell(), columns.dtype.newbyteorder(">"), table["NAXIS2"]), file


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    from astropy.io.fits.verify import VerifyError

    try:
        yield
    except SweepError:
        raise
    except (OSError, EOFError, KeyError, ValueError, VerifyError) as error:
        raise SweepError(f"{path}: not a whole FITS table; is it cut short? ({error})") from None
