"""Tables whose columns already have types: DataFrames and Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sweep.errors import SweepError
from sweep.tables.cells import as_numbers, as_text
from sweep.tables.files import is_gzipped, open_bytes
from sweep.tables.table import Table

_BATCH_ROWS = 1 << 18
#: A row group of more rows than this is too large to be one piece.
_LARGEST_GROUP = 1 << 21
#: Each part of a row group has to decode those before it.
_MOST_PARTS = 4


class FrameTable(Table):
    """A DataFrame. A named index counts as a column."""

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        self._frame = frame.reset_index(levels) if levels else frame
        self.name = name
        self._set_header(str(column).strip() for column in self._frame.columns)

    def _fewest_rows(self) -> int:
        return len(self._frame)

    def pieces(self, rows: int) -> Iterator[Table]:
        """Runs of rows."""
        for start in range(0, len(self._frame), rows):
            yield self._piece(_frame=self._frame.iloc[start : start + rows], _rows_before=start)

    def _parts(self, numbers: Sequence[str], text: Sequence[str]) -> Iterator[pa.Table]:
        for start in range(0, len(self._frame), _BATCH_ROWS):
            rows = self._frame.iloc[start : start + _BATCH_ROWS]
            cells = {name: _arrow(rows.iloc[:, self._header.index(name)]) for name in (*numbers, *text)}
            yield _converted(self, cells, numbers, start)


class ParquetTable(Table):
    """A Parquet file."""

    path: Path
    _row_groups: list[int] | None = None
    #: Rows at the start of those groups that belong to other pieces.
    _skipped = 0

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        with self._open() as file:
            self._stored = file.schema_arrow.names
            self._sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
        self._rows = sum(self._sizes)
        self.sequential = is_gzipped(path) or max(self._sizes, default=0) > _LARGEST_GROUP
        self._set_header(name.strip() for name in self._stored)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with open_bytes(self.path) as stream:
            try:
                # Parquet is read out of order, which a gzip stream can only do by starting again.
                zipped = not hasattr(stream, "raw")
                yield pq.ParquetFile(pa.BufferReader(stream.read()) if zipped else stream)
            except (pa.ArrowException, OSError, UnicodeDecodeError):
                raise SweepError(f"{self.name}: the Parquet file is damaged or cut short") from None

    def _fewest_rows(self) -> int:
        return self._rows

    def pieces(self, rows: int) -> Iterator[Table]:
        """Runs of small row groups and parts of large ones, or else rows that have been read."""
        start = 0
        if self.sequential:
            for batch in self._record_batches(None):
                piece = FrameTable(batch.to_pandas(ignore_metadata=True, use_threads=False), self.name)
                piece._rows_before, start = start, start + batch.num_rows
                yield piece
            return
        groups: list[int] = []
        size = 0
        for group, count in enumerate(self._sizes):
            groups, size = [*groups, group], size + count
            if size >= rows or group == len(self._sizes) - 1:
                parts = min(max(size // rows, 1), _MOST_PARTS)
                for low, high in pairwise(size * part // parts for part in range(parts + 1)):
                    yield self._piece(
                        _row_groups=groups, _skipped=low, _rows_before=start + low, _rows=high - low
                    )
                groups, size, start = [], 0, start + size

    def _record_batches(self, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        start = -self._skipped
        with self._open() as file:
            for batch in file.iter_batches(_BATCH_ROWS, self._row_groups, columns, use_threads=False):
                if start + len(batch) > 0:
                    yield batch[max(-start, 0) : self._rows - start]
                if (start := start + len(batch)) >= self._rows:
                    return

    def _parts(self, numbers: Sequence[str], text: Sequence[str]) -> Iterator[pa.Table]:
        stored = {name: self._stored[self._header.index(name)] for name in (*numbers, *text)}
        if repeated := [name for name in stored.values() if self._stored.count(name) > 1]:
            raise SweepError(
                f"{self.name}: more than one column is called {repeated[0]}; rename or remove one"
            )
        start = 0
        for batch in self._record_batches(list(stored.values())):
            cells = {name: pa.chunked_array([batch[original]]) for name, original in stored.items()}
            yield _converted(self, cells, numbers, start)
            start += batch.num_rows


def _arrow(column: pd.Series) -> pa.ChunkedArray:
    try:
        cells = pa.array(column, from_pandas=column.dtype != "float64")
    except (pa.ArrowException, OverflowError):  # objects of mixed types
        cells = pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _converted(
    table: Table, cells: dict[str, pa.ChunkedArray], numbers: Sequence[str], start: int
) -> pa.Table:
    def where(row: int) -> str:
        return table.where(start + row)

    columns = {}
    for name, values in cells.items():
        try:
            columns[name] = as_numbers(values, name, where) if name in numbers else as_text(values)
        except pa.ArrowException:
            raise SweepError(f"{table.name}: {name} holds {values.type}, not numbers or text") from None
    return pa.table(columns)
