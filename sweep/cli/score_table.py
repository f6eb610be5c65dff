"""A scores cube's results, as the terminal shows them."""

import shlex
import textwrap
from pathlib import Path

import xarray as xr

from sweep.scoring.verdict import Listing, verdict

_WIDTH = 110


def print_scores(cube: xr.DataTree, path: Path) -> None:
    """Print the leaderboards or, without true classes, the shifts."""
    setting, findings, listings, legend, cautions = verdict(cube)
    print(f"\n{textwrap.fill(setting, _WIDTH)}")
    for listing in listings:
        print_listing(listing)
    for paragraphs in (legend, findings, cautions):
        if paragraphs:
            print("", *(textwrap.fill(text, _WIDTH) for text in paragraphs), sep="\n")
    print(f"\nFor curves against threshold: sweep report {shlex.quote(str(path))} --out DIR")


def print_listing(listing: Listing) -> None:
    """Print a table under its caption, with names to the left and numbers to the right."""
    lines = [[_printable(cell) for cell in line] for line in (listing.header, *listing.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{listing.caption}")
    for line in lines:
        cells = (f"{cell:{'<' if n < listing.labels else '>'}{widths[n]}}" for n, cell in enumerate(line))
        print(f"  {'  '.join(cells)}".rstrip())


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
