"""Write fits as a pool, in Parquet or SNANA's FITRES, and failures as CSV."""

import gzip
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from sweep.errors import SweepError
from sweep.tables.cells import FORMULA

#: A pool's columns, with their names in FITRES.
POOL_COLUMNS = {
    "id": "CID",
    "class": "CLASS",
    "field": "FIELD",
    "z": "zHD",
    "z_hel": "zHEL",
    "vpec_err": "VPECERR",
    "mwebv": "MWEBV",
    "snr_max": "SNRMAX1",
    "snr_second": "SNRMAX2",
    "t0": "PKMJD",
    "t0_err": "PKMJDERR",
    "x1": "x1",
    "x1_err": "x1ERR",
    "c": "c",
    "c_err": "cERR",
    "mb": "mB",
    "mb_err": "mBERR",
    "x0": "x0",
    "x0_err": "x0ERR",
    "cov_x1_c": "COV_x1_c",
    "cov_x1_x0": "COV_x1_x0",
    "cov_c_x0": "COV_c_x0",
    "ndof": "NDOF",
    "chi2": "FITCHI2",
    "fitprob": "FITPROB",
    "first_time": "MJDMIN",
    "last_time": "MJDMAX",
    "mu_true": "SIM_DLMAG",
}
#: Columns that are left out of a pool when no survivor has a value.
OPTIONAL_COLUMNS = ("class", "field", "mu_true")
FAILURE_TEXT = ("id", "class", "field", "reason")
FAILURE_COLUMNS = (
    *FAILURE_TEXT,
    "z",
    "snr_max",
    "snr_second",
    "t0",
    "mb",
    "x1",
    "c",
    "chi2",
    "ndof",
    "fitprob",
)

_FORMATS = (".parquet", ".fitres", ".fitres.gz")
_ROW_GROUP = 20_000


@dataclass(frozen=True)
class Files:
    """The pool, the files that go beside it, and the folder that holds unfinished work."""

    pool: Path
    failures: Path
    spec: Path
    record: Path
    parts: Path

    @classmethod
    def beside(cls, pool: Path) -> "Files":
        """Name the files after the pool, so that pool.parquet and pool.fitres can share a folder."""
        if not pool.name.lower().endswith(_FORMATS):
            raise SweepError(
                f"{pool}: a pool's name must end in {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}"
            )
        stem = pool.stem if pool.suffix.lower() == ".parquet" else pool.name
        endings = (".failures.csv", ".toml", ".fit.json", ".parts")
        return cls(pool, *(pool.with_name(stem + ending) for ending in endings))

    @property
    def fitres(self) -> bool:
        """Whether the pool is text in SNANA's conventions."""
        return not self.pool.name.lower().endswith(".parquet")

    @property
    def results(self) -> tuple[Path, ...]:
        """What a finished fit may leave."""
        return self.pool, self.failures, self.spec, self.record


def write_parquet(path: Path, frames: Iterable[pd.DataFrame], columns: Sequence[str]) -> None:
    """Write a pool in `read_pool`'s own columns."""
    schema = pa.schema((name, pa.string() if name in FAILURE_TEXT else pa.float64()) for name in columns)
    with pq.ParquetWriter(path, schema, use_dictionary=["class", "field"]) as writer:
        held = schema.empty_table()
        for frame in frames:
            held = pa.concat_tables([held, pa.Table.from_pandas(frame, schema, False, nthreads=1)])
            if len(held) >= _ROW_GROUP:
                writer.write_table(held)
                held = schema.empty_table()
        writer.write_table(held)


def fitres_word(text: pd.Series) -> pd.Series:
    """Text as one FITRES cell, which can hold no space, quotation mark, comma or comment sign."""
    return text.str.replace(r"""[\s"',#]""", "_", regex=True)


def write_fitres(
    path: Path, frames: Iterable[pd.DataFrame], columns: Sequence[str], comments: Iterable[str], zipped: bool
) -> None:
    """Write a pool as SNANA does: comments, the header, then a row for each survivor."""
    lines = [f"# {' '.join(comment.split())}" for comment in comments]
    lines += ["#", " ".join(["VARNAMES:", *map(POOL_COLUMNS.__getitem__, columns)]), ""]
    options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    with cast(BinaryIO, gzip.open(path, "wb", compresslevel=3) if zipped else path.open("wb")) as file:
        file.write("\n".join(lines).encode())
        for frame in frames:
            cells = {"key": pa.repeat("SN:", len(frame))}
            for name in columns:
                text = name in FAILURE_TEXT
                cells[name] = pa.array(
                    fitres_word(frame[name]).fillna("NULL") if text else frame[name].fillna(-9)
                )
            csv.write_csv(pa.table(cells), file, options)


def write_failures(path: Path, frames: Iterable[pd.DataFrame]) -> None:
    """Write the objects that are not in the pool, with the reason and whatever was fitted."""
    with path.open("wb") as file:
        file.write(f"{','.join(FAILURE_COLUMNS)}\n".encode())
        for frame in frames:
            frame = frame.reindex(columns=list(FAILURE_COLUMNS))
            cells = {
                name: pc.replace_substring_regex(pa.array(frame[name], pa.string()), f"^({FORMULA})", r"'\1")
                if name in FAILURE_TEXT
                else pa.array(np.round(frame[name].to_numpy(np.float64), 5), from_pandas=True)
                for name in FAILURE_COLUMNS
            }
            csv.write_csv(pa.table(cells), file, csv.WriteOptions(include_header=False))


def unescaped(text: pd.Series) -> pd.Series:
    """A text column of the failures, without the apostrophes that guard a spreadsheet."""
    return text.str.replace(f"^'({FORMULA})", r"\1", regex=True)
