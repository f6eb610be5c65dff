"""What every table offers, whatever it is stored in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.errors import SweepError
from sweep.tables.aliases import find_column

#: The most rows that `Table.read` holds in memory. `Table.batches` has no limit.
MAX_ROWS = 30_000_000


def gathered(parts: Iterable[pa.Table], at_least: int) -> Iterator[pa.Table]:
    """The same rows in tables of at least so many, but for the last. None is empty."""
    held, rows = [], 0
    for part in filter(len, parts):
        held.append(part)
        if (rows := rows + len(part)) >= at_least:
            yield pa.concat_tables(held, promote_options="permissive")
            held, rows = [], 0
    if held:
        yield pa.concat_tables(held, promote_options="permissive")


class Table(ABC):
    """A table of which only the header has been read.

    Attributes
    ----------
    name
        What messages call the table.
    columns
        The column names, without padding. A column that is stored twice is listed once.
    path
        The file, if the table is one.
    sequential
        Whether the file can only be read from its start, so that `pieces` must read it.
    """

    path: Path | None = None
    sequential = False
    _rows_before = 0
    name: str
    columns: list[str]

    def _set_header(self, names: Iterable[str]) -> None:
        """Take the stored columns' names. In `_header`, the repeats of a name are told apart."""
        self._header: list[str] = []
        self._repeats: dict[str, list[str]] = {}
        for position, name in enumerate(names):
            if name in self._repeats:
                self._repeats[name].append(f"{name} (column {position + 1})")
            self._header.append((self._repeats.setdefault(name, []) or [name])[-1])
        self.columns = list(self._repeats)

    def find(self, *aliases: str) -> str | None:
        """The column that the first alias present names, however it is spelled, or None."""
        return find_column(self.columns, aliases, self.name)

    def require(self, what: str, *aliases: str) -> str:
        """Like `find`, but refuse a table without the column. `what` says what the column holds."""
        found = self.find(*aliases)
        if found is None:
            raise SweepError(self.lacks(what, aliases))
        return found

    def lacks(self, what: str, aliases: Sequence[str]) -> str:
        """The message for a column that is absent."""
        return (
            f"{self.name}: no column for {what}; accepted names are {', '.join(aliases)} "
            f"(the table has {self.first_columns()})"
        )

    def first_columns(self) -> str:
        """The names of the first columns, for a message about one that is missing."""
        return ", ".join(self.columns[:12]) + (", ..." if len(self.columns) > 12 else "")

    def read(self, numbers: Iterable[str] = (), text: Iterable[str] = ()) -> pd.DataFrame:
        """Read whole columns.

        Parameters
        ----------
        numbers
            Columns to read as float64. Blank cells and words such as NaN and NULL become NaN; any
            other text is an error. Stand-ins such as -9 are kept, as their meaning depends on the column.
        text
            Columns to read as strings, without padding. Blank cells and a spreadsheet's errors, such as
            #REF!, become "", and "12.0" becomes "12".

        Returns
        -------
        DataFrame
            Indexed by row from 0, as `where` counts.
        """
        numbers, text = self._checked(numbers, text)
        expected, rows = self._fewest_rows(), 0
        # A bytearray grows in place, so the numbers are never held twice.
        values = {name: bytearray() for name in numbers}
        labels: dict[str, list[pa.Array]] = {name: [] for name in text}
        for part in self._agreed_parts(numbers, text):
            rows += part.num_rows
            if max(rows, expected) > MAX_ROWS:
                raise SweepError(f"{self.name}: over {MAX_ROWS:,} rows, the limit; use a random subset")
            for name in numbers:
                values[name] += part[name].to_numpy().data
            for name in text:
                labels[name] += part[name].chunks
        columns = {name: np.frombuffer(values[name]) for name in numbers}
        columns |= {name: pa.chunked_array(labels[name], pa.large_string()).to_pandas() for name in text}
        return pd.DataFrame(columns, copy=False)

    def batches(
        self, numbers: Iterable[str] = (), text: Iterable[str] = (), at_least: int = 1
    ) -> Iterator[pd.DataFrame]:
        """Like `read`, a few megabytes or `at_least` so many rows at a time. The index runs on throughout."""
        start = 0
        for part in gathered(self._agreed_parts(*self._checked(numbers, text)), at_least):
            yield part.to_pandas(use_threads=False).set_axis(pd.RangeIndex(start, start + part.num_rows))
            start += part.num_rows

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, as a message should name it."""
        return f"{self.name}, row {self._rows_before + row + 1}"

    @abstractmethod
    def pieces(self, rows: int) -> Iterator["Table"]:
        """The table cut into tables of roughly so many rows, which another process can read."""

    def _piece(self, **changes: Any) -> Self:
        piece = copy(self)
        vars(piece).update(path=self.path and self.path.absolute(), **changes)
        return piece

    def _checked(self, numbers: Iterable[str], text: Iterable[str]) -> tuple[list[str], list[str]]:
        numbers, text = list(dict.fromkeys(numbers)), list(dict.fromkeys(text))
        for name in numbers + text:
            if name not in self.columns:
                raise SweepError(f"{self.name}: no column {name}")
            if name in numbers and name in text:
                raise SweepError(f"{self.name}: {name} cannot serve both as a label and as a number")
        return numbers, text

    def _agreed_parts(self, numbers: list[str], text: list[str]) -> Iterator[pa.Table]:
        """`_parts`, provided that columns of one name agree, as an index saved beside its column does."""
        more_numbers, more_text = (
            [r for name in names for r in self._repeats[name]] for names in (numbers, text)
        )
        for part in self._parts(numbers + more_numbers, text + more_text):
            for name in numbers + text:
                for repeat in self._repeats[name]:
                    if not part[name].to_pandas().equals(part[repeat].to_pandas()):
                        raise SweepError(
                            f"{self.name}: more than one column is called {name}; rename or remove one"
                        )
            yield part.drop_columns(more_numbers + more_text)

    @abstractmethod
    def _fewest_rows(self) -> int:
        """A quick count of the rows, which errs on the low side."""

    @abstractmethod
    def _parts(self, numbers: Sequence[str], text: Sequence[str]) -> Iterator[pa.Table]:
        """Consecutive runs of rows, with float64 and large_string columns in the order asked for."""
