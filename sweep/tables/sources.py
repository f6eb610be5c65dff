"""Tell what kind of table a source is, from its contents and never from its name."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from sweep.errors import SweepError
from sweep.tables.files import open_bytes
from sweep.tables.table import Table
from sweep.tables.text import TextTable
from sweep.tables.typed import FrameTable, ParquetTable

_SAVE = "save the table as CSV or Parquet"
_REFUSED = {
    (b"\x80",): f"a pickle, which is never opened because it can run code; {_SAVE}",
    (b"\x89HDF",): f"an HDF5 file; {_SAVE}",
    (b"SIMPLE  =",): f"a FITS file; {_SAVE}",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): f"a spreadsheet or a zip archive; {_SAVE}",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed, but not with gzip; unpack it first",
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text; save it as UTF-8",
    (b"version https://git-lfs",): "a Git LFS pointer, not the table itself; run `git lfs pull`",
}


def open_table(source: Any, *, name: str = "the DataFrame") -> Table:
    """Read a table's header.

    Parameters
    ----------
    source
        A DataFrame, or the path of a FITRES, delimited text or Parquet file, gzipped or not.
    name
        What messages call a DataFrame. A file goes by its path.
    """
    if hasattr(source, "to_pandas"):  # astropy's and Arrow's tables
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        return FrameTable(source, name)
    if not isinstance(source, str | os.PathLike):
        raise SweepError(f"expected a file name or a DataFrame, not {type(source).__name__}")
    path = Path(source).expanduser()
    with open_bytes(path) as stream:
        start = stream.read(512)
    if start.startswith(b"PAR1\x15"):
        return ParquetTable(path)
    for marks, cause in _REFUSED.items():
        if start.startswith(marks):
            raise SweepError(f"{path}: {cause}")
    if b"\0" in start:
        raise SweepError(f"{path}: neither UTF-8 text nor Parquet; {_SAVE}")
    return TextTable(path)
