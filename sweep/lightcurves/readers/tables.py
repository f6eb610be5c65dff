"""Tables with one row per measurement: PLAsTiCC's, plain ones, and files of one object."""

import re
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sweep.errors import SweepError
from sweep.lightcurves import batch
from sweep.lightcurves.readers.catalogue import Catalogue
from sweep.lightcurves.readers.metadata import (
    DUST_LISTED,
    REDSHIFT_FACTS,
    Choices,
    FactColumns,
    objects_of,
    overlay,
)
from sweep.lightcurves.readers.nested import NestedTable
from sweep.lightcurves.readers.reading import SNANA_ZERO_POINT, Context, Label, Origin, Reading, rejected
from sweep.lightcurves.readers.redshifts import KINDS
from sweep.lightcurves.simulation.record import simulated_dust
from sweep.tables import Table, open_table
from sweep.tables.aliases import IMAGE_ZERO_POINT, PHOTOMETRY, SAVED_INDEX, is_named
from sweep.tables.files import open_bytes
from sweep.tables.typed import ParquetTable

#: PLAsTiCC's numbers for LSST's bands.
PLASTICC_BANDS = {str(code): f"lsst{letter}" for code, letter in enumerate("ugrizy")}
#: LightCurveLynx's fluxes are in nJy. Its `zp` is nJy per electron, and this column marks its files.
_NANOJANSKY, _LYNX_COLUMN = 31.4, "flux_perfect"
_REQUIRED = {"time": "time", "band": "band", "flux": "flux", "flux_err": "flux error"}
_TEXT = ("id", "band", "zpsys", "saturated")
#: The time of the row that SNANA writes between objects.
SEPARATOR_TIME = -777.0
#: In the rows that tables yield, a fact of the object has this before its name.
_FACT = "object "


class PhotometryTable:
    """One table of measurements.

    Attributes
    ----------
    table, origin
        The table, and what it says of its fluxes.
    inline
        Its columns, or ``@key value`` lines, that describe objects.
    only_object
        The name of its object, if it has no column of objects.
    by_index
        Whether it knows objects only by their index in the metadata.
    """

    def __init__(
        self, source: Path | pd.DataFrame, choices: Choices, zero_point: float | None, mask: int
    ) -> None:
        table = open_table(source)
        if isinstance(table, ParquetTable):
            table = NestedTable.open(table, choices.columns.get("flux"))
        self.table, self._mask, self._stated = table, mask, _at_lines(table)
        self._names = {
            key: table.require(what, *choices.aliases(key, PHOTOMETRY)) for key, what in _REQUIRED.items()
        }
        for key in ("id", "zpsys", "saturated"):
            if name := table.find(*choices.aliases(key, PHOTOMETRY)):
                self._names[key] = name
        if mask:
            self._names["photflag"] = table.require(
                "--photflag-mask", *choices.aliases("photflag", PHOTOMETRY)
            )
        header = [name for name in table.columns if name not in self._names.values()]
        self.inline = FactColumns.choose(table.name, [*header, *self._stated], choices)
        self.by_index = "id" not in self._names and not self._stated and self._is_indexed()
        if "id" not in self._names and table.path is None:
            table.require("object", *PHOTOMETRY["id"])
        own_name = self.inline.names.pop("id", None)
        stem = Path(table.name.removesuffix(".gz")).stem
        self.only_object = "" if "id" in self._names else self._stated.get(own_name or "", stem)
        self._zero_point, unstated = self._find_zero_point(choices, zero_point)
        numbered = is_named(self._names["band"], "passband")
        self.origin = Origin()
        if numbered and ((unstated and zero_point is None) or self._has_plasticc_bands()):
            self.origin = Origin("plasticc", "LSST" if unstated else "", dereddened=unstated)
        if isinstance(table, ParquetTable) and (simulated := simulated_dust(table.path)):
            self.origin = Origin(dust=simulated[0], dereddened=simulated[1])

    def _is_indexed(self) -> bool:
        """Whether a saved index names the objects, as in skysurvey's tables, and does not count the rows."""
        if name := self.table.find(*SAVED_INDEX):
            first = next(self.table.batches(text=[name]), None)
            if first is not None and not first[name].is_unique:
                self._names["id"] = name
        return "id" in self._names

    def _find_zero_point(self, choices: Choices, stated: float | None) -> tuple[float | None, bool]:
        """The zero point of all the rows, unless it is a column; and whether it is left unsaid."""
        fluxcal = is_named(self._names["flux"], "fluxcal")
        usual = {"zp": [name for name in PHOTOMETRY["zp"] if not (fluxcal and name in IMAGE_ZERO_POINT)]}
        column = self.table.find(*choices.aliases("zp", usual))
        unstated = column is None and not fluxcal
        if stated is not None:
            return stated, unstated
        if self.table.find(_LYNX_COLUMN) and "zp" not in choices.columns:
            return _NANOJANSKY, False
        if column is not None:
            self._names["zp"] = column
            return None, False
        if unstated and not is_named(self._names["band"], "passband"):  # only PLAsTiCC may leave it so
            raise SweepError(f"{self.table.lacks('zero point', PHOTOMETRY['zp'])}; or pass --zero-point")
        return SNANA_ZERO_POINT, unstated

    def _has_plasticc_bands(self) -> bool:
        first = next(self.table.batches(text=[self._names["band"]]), None)
        return first is not None and bool(first.iloc[:, 0].isin(PLASTICC_BANDS).all())

    def leave_to(self, catalogue: Catalogue) -> None:
        """Do not read the facts that the metadata gives."""
        given = set(catalogue.facts) | ({"ddf"} if "field" in catalogue.facts else set())
        given |= set(REDSHIFT_FACTS) if catalogue.has_redshifts else set()
        given |= {"type_name", "template"} if "class" in given else set()
        names = {fact: name for fact, name in self.inline.names.items() if fact not in given}
        self.inline = replace(self.inline, names=names)

    def without_rows(self) -> "PhotometryTable":
        """A copy that reads this table's pieces, but does not carry a DataFrame along."""
        light = copy(self)
        light.table = self.table if self.table.path else open_table(pd.DataFrame(), name=self.table.name)
        return light

    def rows(self, piece: Table, number: int) -> Iterator[pd.DataFrame]:
        """A piece's id, time, band, flux, flux_err, zp, zpsys and facts, with the `table`'s `number`."""
        facts = {fact: name for fact, name in self.inline.names.items() if name not in self._stated}
        text = [name for key, name in self._names.items() if key in _TEXT]
        numbers = [name for name in self._names.values() if name not in text]
        text += [name for name in self.inline.text if name not in self._stated]
        numbers += [name for name in self.inline.numbers if name not in self._stated]
        # A piece usually comes whole, since pandas holds the GIL about as long for few rows as for many.
        for chunk in piece.batches(numbers, text, at_least=2 * batch.BATCH_POINTS):
            columns = {key: chunk[name] for key, name in self._names.items()}
            columns |= {_FACT + fact: chunk[name] for fact, name in facts.items()}
            rows = pd.DataFrame(columns | self._constants() | {"table": np.int32(number)}, copy=False)
            dropped = rows["time"].to_numpy() == SEPARATOR_TIME
            for key in ("id", "band", "zpsys"):
                if key in self._names and (blank := (rows[key] == "").to_numpy(bool) & ~dropped).any():
                    raise SweepError(f"{piece.where(rows.index[blank.argmax()])}: no {self._names[key]}")
            if "photflag" in rows:
                dropped |= rejected(rows.pop("photflag").to_numpy(), self._mask)
            if "saturated" in rows:
                dropped |= rows.pop("saturated").str.lower().isin(["true", "1"]).to_numpy()
            if not dropped.all():
                yield rows[~dropped] if dropped.any() else rows

    def _constants(self) -> dict[str, str | float]:
        """The columns that are the same in every row, and so are not in the file."""
        constants: dict[str, str | float] = {"id": self.only_object} if self.only_object else {}
        if self._zero_point is not None:
            constants["zp"] = self._zero_point
        for fact, name in self.inline.names.items():
            if value := self._stated.get(name):
                try:
                    constants[_FACT + fact] = value if name in self.inline.text else float(value)
                except ValueError:
                    raise SweepError(
                        f"{self.table.name}: @{name} is {value!r}, which is not a number"
                    ) from None
        return constants


def _at_lines(table: Table) -> dict[str, str]:
    """The ``@key value`` lines with which sncosmo and snfit begin the file of one object."""
    if table.path is None or isinstance(table, ParquetTable):
        return {}
    with open_bytes(table.path) as stream:
        start = stream.read(1 << 14).decode("utf-8-sig", errors="replace")
    lines = dict(re.findall(r"(?:^|[\r\n])@(\w+)[ \t]+(\S+)", start))
    return {key: value for key, value in lines.items() if key not in table.columns}


def assemble(rows: pd.DataFrame, tables: Sequence[PhotometryTable], context: Context) -> Reading:
    """The light curves in some rows, which hold each object's points whole but in any order."""
    codes, ids = pd.factorize(rows["id"])
    if (codes[1:] < codes[:-1]).any():
        rows = rows.take(np.argsort(codes, kind="stable"))
    sizes = np.bincount(codes)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    number = rows["table"].to_numpy()
    first = tables[number[0]]
    if sizes.max() > batch.BATCH_POINTS:
        raise too_many_points(first.table.name, ids[sizes.argmax()])
    numbers, owner = np.unique(number[starts[:-1]], return_inverse=True)
    origins = [tables[n].origin for n in numbers]
    facts = _inline_facts(pd.Series(ids, dtype="string"), rows, sizes, [tables[n] for n in numbers], context)
    if DUST_LISTED in facts:
        facts[DUST_LISTED] = np.array(
            [1.0 if "mwebv" in tables[n].inline.names else np.nan for n in numbers]
        )[owner]
    objects = _with_metadata(facts, context)
    surveys = pd.Series(pd.array([origin.survey or None for origin in origins], "string").take(owner))
    objects["survey"] = objects["survey"].fillna(surveys) if "survey" in objects else surveys
    objects["dereddened"] |= np.array([origin.dereddened for origin in origins])[owner]
    points = {name: np.array(rows[name], np.float64) for name in ("time", "flux", "flux_err", "zp")}
    objects["zp"] = points["zp"][starts[:-1]]
    label, labels = _labels(rows, tables)
    return Reading(objects, starts, label=label, labels=labels, **points)


def too_many_points(table: str, name: str) -> SweepError:
    """The refusal of an object that no batch could hold."""
    return SweepError(f"{table}: object {name} has over {batch.BATCH_POINTS:,} points, the limit")


def _labels(rows: pd.DataFrame, tables: Sequence[PhotometryTable]) -> tuple[np.ndarray, tuple[Label, ...]]:
    band, bands = pd.factorize(rows["band"])
    system, systems = pd.factorize(rows["zpsys"].fillna("")) if "zpsys" in rows else (0, [""])
    shape = len(tables), len(bands), len(systems)
    codes, distinct = pd.factorize((rows["table"].to_numpy(np.int64) * shape[1] + band) * shape[2] + system)
    triples = zip(*np.unravel_index(distinct, shape), strict=True)
    every = [Label(tables[t].origin, bands[b], systems[s]) for t, b, s in triples]
    position = {label: n for n, label in enumerate(dict.fromkeys(every))}
    return np.array([position[label] for label in every])[codes], tuple(position)


def _inline_facts(
    ids: pd.Series, rows: pd.DataFrame, sizes: np.ndarray, tables: Sequence[PhotometryTable], context: Context
) -> pd.DataFrame:
    facts = pd.DataFrame({"id": ids})
    if inline := [name for name in rows if name.startswith(_FACT)]:
        columns = replace(tables[0].inline, names={k: v for t in tables for k, v in t.inline.names.items()})
        cells = rows[inline].rename(columns=lambda name: name.removeprefix(_FACT))
        grouped = cells.mask(cells == "").groupby(np.repeat(np.arange(sizes.size), sizes))
        # Two objects under one name would otherwise be fitted as one.
        for fact in (fact for fact in (*KINDS, "class") if fact in cells):
            if (varies := grouped[fact].nunique().to_numpy() > 1).any():
                hint = "; --map id=COLUMN names the column of objects" if tables[0].only_object else ""
                raise SweepError(
                    f"{columns.table}: the rows of object {ids[varies.argmax()]} disagree on its "
                    f"{columns.names[fact]}{hint}"
                )
        namer = context.namer if context.guessing else deepcopy(context.namer)
        facts = columns.facts(grouped.first().assign(id=ids), namer)
        if namer.guess != context.namer.guess:
            raise SweepError(
                f"{columns.table}: its first objects do not show what its class codes mean; pass --classes"
            )
    return facts


def _with_metadata(facts: pd.DataFrame, context: Context) -> pd.DataFrame:
    catalogue, kind = context.catalogue, context.choices.redshift_kind
    if catalogue is None:
        return objects_of(facts, kind)
    listed = catalogue.look_up(facts["id"])
    facts = overlay(facts, listed).assign(**({DUST_LISTED: 1.0} if catalogue.adds_dust else {}))
    return objects_of(facts, kind).assign(listed=listed["id"].notna() | (not catalogue.has_redshifts))
