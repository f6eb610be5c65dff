"""Text tables: SNANA's FITRES, CSV and their kin."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path
from typing import IO, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from sweep.errors import SweepError
from sweep.tables.cells import as_numbers, as_text, first_failure
from sweep.tables.files import is_gzipped, open_bytes
from sweep.tables.layout import KEYS, find_layout, split
from sweep.tables.lines import Block, rows_of
from sweep.tables.table import Table

MAX_LINE = 1 << 20
_BLOCK = 1 << 21
_USUAL_ROW_BYTES = 40


class _Span(NamedTuple):
    """Whole lines of a file, by their place in its uncompressed bytes, and those bytes if they were read."""

    start: int
    size: int
    content: bytes | None


class TextTable(Table):
    """A text file with one header line and one line for each row."""

    path: Path
    _span: _Span | None = None

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.sequential = path, str(path), is_gzipped(path)
        with self._open() as stream:
            self._layout = find_layout(iter(lambda: self._line(stream), ""), self.name)
        self._set_header(self._layout.names)
        self.columns = [name for name in self.columns if name.upper() not in KEYS]

    def where(self, row: int) -> str:
        """The file and line of a row, counted from 0. This reads the file up to that row."""
        for block in self._blocks():
            if row < len(block.lines):
                return self._place(block, row)
            row -= len(block.lines)
        return self.name

    def pieces(self, rows: int) -> Iterator[Table]:
        """Runs of whole lines. Only a gzipped file is read to find them."""
        with open_bytes(self.path) as stream:
            lines = io.TextIOWrapper(stream, encoding="latin-1", newline="")  # a character for each byte
            start = sum(map(len, islice(lines, self._layout.line)))
            cut = _read_spans if self.sequential else _find_spans
            for span in cut(stream, start, rows * _USUAL_ROW_BYTES):
                yield self._piece(_span=span)

    def _place(self, block: Block, row: int) -> str:
        return f"{self.name}, line {block.lines[row] + self._lines_skipped()}"

    def _lines_skipped(self) -> int:
        """The lines between the header and this piece. This reads the file up to the piece."""
        if self._span is None:
            return 0
        with open_bytes(self.path) as stream:
            ends = accumulate(map(len, io.TextIOWrapper(stream, encoding="latin-1", newline="")))
            return next(n for n, end in enumerate(ends, 1) if end >= self._span.start) - self._layout.line

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        if self._span is None:
            with open_bytes(self.path) as stream:
                yield stream
            return
        start, size, content = self._span
        if content is None:
            with open_bytes(self.path) as stream:
                stream.seek(start)
                content = stream.read(size)
        yield io.BytesIO(content)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        # Bytes that are not UTF-8 pass through, and matter only in a column that is read.
        with self._bytes() as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")

    def _line(self, stream: TextIO) -> str:
        line = stream.readline(MAX_LINE)
        if len(line) == MAX_LINE:
            raise SweepError(f"{self.name}: a line is over {MAX_LINE:,} characters long; is this a table?")
        return line

    def _fewest_rows(self) -> int:
        if self._span is not None:
            return 0
        with self._open() as stream:
            lines = stream.read(_BLOCK).count("\n")
            consumed = os.lseek(stream.fileno(), 0, os.SEEK_CUR)
            # Halved, since later rows may be longer, or compress less well, than the first.
            return lines * os.fstat(stream.fileno()).st_size // max(consumed, 1) // 2

    def _blocks(self) -> Iterator[Block]:
        with self._open() as stream:
            done = self._layout.line if self._span else sum(1 for _ in islice(stream, self._layout.line))
            while text := stream.read(_BLOCK) + self._line(stream):
                text += "" if text.endswith("\n") else "\n"
                block = rows_of(text.encode(errors="surrogateescape"), done, self._layout)
                done = block.end
                if len(block.lines):
                    yield block

    def _parts(self, numbers: Sequence[str], text: Sequence[str]) -> Iterator[pa.Table]:
        for block in self._blocks():
            yield self._convert(block, numbers, text)

    def _convert(self, block: Block, numbers: Sequence[str], text: Sequence[str]) -> pa.Table:
        place = {name: str(self._header.index(name)) for name in (*numbers, *text)}
        try:
            kinds = {place[name]: pa.float64() if name in numbers else pa.string() for name in place}
            parsed = self._parse(block, kinds)
        except pa.ArrowInvalid:  # an unusual spelling or a fault: look at the cells themselves
            parsed = self._cells(block, list(place.values()))
        columns = {
            name: as_numbers(
                parsed[place[name]], name, lambda row: self._place(block, row), self._layout.decimal
            )
            for name in numbers
        }
        return pa.table(columns | {name: as_text(_unquoted(parsed[place[name]])) for name in text})

    def _parse(self, block: Block, kinds: dict[str, pa.DataType]) -> pa.Table:
        """Parse the columns at the positions that `kinds` names. Raises ArrowInvalid on any fault."""
        layout, data = self._layout, block.data
        positions = [str(i) for i in range(len(layout.names) + layout.spare)]
        kinds = kinds | dict.fromkeys(positions[len(layout.names) :], pa.null())
        parsed = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=positions, use_threads=False, block_size=data.size + 1),
            csv.ParseOptions(delimiter=layout.delimiter),
            csv.ConvertOptions(
                column_types=kinds,
                include_columns=list(kinds),
                null_values=[""],
                decimal_point=layout.decimal,
            ),
        )
        if parsed.num_rows != len(block.lines):
            raise pa.ArrowInvalid("a quote joins two lines")
        return parsed

    def _cells(self, block: Block, positions: list[str]) -> pa.Table:
        try:
            parsed = self._parse(block, dict.fromkeys(positions, pa.binary()))
        except pa.ArrowInvalid:
            raise self._misshapen(block) from None
        columns = {}
        for position in positions:
            try:
                cells = parsed[position].cast(pa.string())
            except pa.ArrowInvalid:
                row = first_failure(parsed[position], pa.string())
                raise SweepError(f"{self._place(block, row)}: not UTF-8 text; save it as UTF-8") from None
            columns[position] = cells
        return pa.table(columns)

    def _misshapen(self, block: Block) -> SweepError:
        """Name the first row whose values do not line up with the header."""
        layout = self._layout
        keys = sum(name.upper() in KEYS for name in layout.names)
        for row, line in enumerate(block.rows.to_pylist()):
            text = line.decode(errors="replace").rstrip("\n")
            values = split(text, layout.delimiter)
            count = len(values) if any(values[len(layout.names) :]) else len(values) - layout.spare
            if values[0].upper() in KEYS:
                cause = "a second header, which differs from the first"
            elif text.count('"') % 2:
                cause = "a quote is not closed on its line"
            elif count != len(layout.names) or len(values) != len(layout.names) + layout.spare:
                size = "short" if len(values) < len(layout.names) + layout.spare else "long"
                cause = (
                    f"the row is too {size}: it has {max(count - keys, 0)} values, and the header on line "
                    f"{layout.line} names {len(layout.names) - keys} columns"
                )
            else:
                continue
            return SweepError(f"{self._place(block, row)}: {cause}")
        return SweepError(f"{self.name}, lines {block.lines[0]} to {block.end}: the quotes cannot be paired")


def _find_spans(stream: IO[bytes], start: int, size: int) -> Iterator[_Span]:
    end = stream.seek(0, os.SEEK_END)
    while start < end:
        stream.seek(start + size)
        line_end = re.search(rb"[\r\n]+", stream.read(MAX_LINE // 16))
        length = size + line_end.end() if line_end else end - start
        yield _Span(start, length, None)
        start += length


def _read_spans(stream: IO[bytes], start: int, size: int) -> Iterator[_Span]:
    stream.seek(start)
    rest = b""
    while content := rest + stream.read(size):
        line_end = content.rfind(b"\n") + 1 or content.rfind(b"\r") + 1
        length = line_end if line_end and len(content) >= len(rest) + size else len(content)
        yield _Span(start, length, content[:length])
        start, rest = start + length, content[length:]


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the quotes that Arrow leaves on a value with a space before it, as in: 1, "Ia"."""
    if not pc.any(pc.starts_with(cells, " ")).as_py():
        return cells
    return pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
