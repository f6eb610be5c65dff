"""Reduce a block of text to its rows, without a Python loop over the lines."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sweep.tables.cells import FORMULA_ERROR
from sweep.tables.layout import TRAILING_COMMENT, Layout

_NEWLINE, _SPACE = ord("\n"), ord(" ")


class Block(NamedTuple):
    """Consecutive rows, each ending in a newline, with their line numbers. `end` is the last line read."""

    rows: pa.LargeBinaryArray
    lines: NDArray[np.int64]
    end: int

    @property
    def data(self) -> pa.Buffer:
        """The rows end to end."""
        _, offsets, data = self.rows.buffers()
        return data[: int(np.frombuffer(offsets, np.int64)[len(self.rows)])]


def rows_of(text: bytes, before: int, layout: Layout) -> Block:
    """Drop comments, empty rows and repeats of the header from whole lines that follow line `before`."""
    spaced = layout.delimiter == " "
    codes = _single_spaced(text) if spaced else np.frombuffer(text, np.uint8)
    offsets = np.concatenate(([0], np.flatnonzero(codes == _NEWLINE) + 1), dtype=np.int64)
    count = offsets.size - 1
    rows = pa.Array.from_buffers(pa.large_binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(codes)])
    lines = np.arange(before + 1, before + count + 1)

    header = (" ".join(layout.header.split()) if spaced else layout.header).encode(errors="surrogateescape")
    could_open = np.zeros(256, bool)
    could_open[list(b'#\n\t ",;|\x1a\xefEN' + header[:1])] = True
    suspects = np.flatnonzero(could_open[codes[offsets[:-1]]])
    if suspects.size:
        # \xef\xbb\xbf is the byte-order mark of a second file joined to the first; \x1a ends a DOS file.
        repeat = "".join(f"\\x{code:02x}" for code in header)
        no_row = rf'^(\xef\xbb\xbf)?([ \t]*"?#|[ \t",;|\x1a]*\n|(NVAR|END|END_PHOTOMETRY):|{repeat}\n)'
        texts = rows.take(suspects)
        failed = np.asarray(pc.match_substring_regex(texts, rf'^[ \t]*"?{FORMULA_ERROR}'))
        dropped = suspects[np.asarray(pc.match_substring_regex(texts, no_row)) & ~failed]
        if dropped.size:
            keep = np.ones(count, bool)
            keep[dropped] = False
            rows, lines = rows.filter(keep), lines[keep]
    return Block(rows, lines, before + count)


def _single_spaced(text: bytes) -> NDArray[np.uint8]:
    """Leave one space between values, and nothing before the first or after the last."""
    if b"\t" in text:
        text = text.replace(b"\t", b" ")
    if b"#" in text:
        text = re.sub(TRAILING_COMMENT.encode(), b"", text)
    codes = np.frombuffer(text, np.uint8)
    space, newline = codes == _SPACE, codes == _NEWLINE
    extra = space.copy()
    extra[:-1] &= space[1:] | newline[1:]
    if space[0] or (space[1:] & newline[:-1]).any():
        # Each indent ends at the first space that is not followed by another.
        starts = np.flatnonzero(space & np.concatenate(([True], newline[:-1])))
        while starts.size:
            extra[starts] = True
            starts = starts[space[starts + 1]] + 1
    return codes[~extra] if extra.any() else codes
