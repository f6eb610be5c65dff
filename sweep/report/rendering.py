"""Turn figures into PNG and PDF files in a second process, while this one finds the pool errors.

Rendering takes as long as all the rest of a report, and holds the GIL throughout.
"""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from sweep.engine.second_process import aside, second_process
from sweep.report.style import styled

_DPI = 170


class Picture(NamedTuple):
    """A figure on the page. `files` gives its "png" and "pdf", which are saved under its `name`."""

    name: str
    caption: str
    files: Callable[[], dict[str, bytes]]


#: Takes a figure's name, the figure and its caption. The name must not come from the user.
Renderer = Callable[[str, Figure, str], Picture]


@contextmanager
def renderer() -> Iterator[Renderer]:
    """Start the second process. Its pictures' files must be collected before the block ends."""
    with second_process(_warm_up, "spawn"):
        yield lambda name, figure, caption: Picture(name, caption, aside(render, figure))


@styled
def render(figure: Figure) -> dict[str, bytes]:
    """A figure's files, by their extension."""
    png, pdf = io.BytesIO(), io.BytesIO()
    # A ligature would make the PDF embed its font twice. Matplotlib has them from 3.11 on.
    for artist in figure.findobj():
        if hasattr(artist, "set_fontfeatures"):
            artist.set_fontfeatures(["-liga"])
    with warnings.catch_warnings():
        # A letter that the font lacks shows as a box; the page and the CSV have the name in full.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        # Laid out once, and on the PNG's own canvas, or each savefig would measure all the text twice.
        FigureCanvasAgg(figure).figure.set_dpi(_DPI)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 4})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


@styled
def _warm_up() -> None:
    figure = Figure(figsize=(1, 1), layout="constrained")
    figure.add_subplot()
    render(figure)
