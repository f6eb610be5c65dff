"""`sweep init`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from sweep.errors import SweepError


def command(
    file: Annotated[
        Path | None, typer.Argument(metavar="[SPEC.toml]", help="A new file to write. [default: print it]")
    ] = None,
) -> None:
    """Write a commented spec with every default."""
    text = files("sweep").joinpath("default_spec.toml").read_text(encoding="utf-8")
    if file is None:
        print(text, end="")
        return
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise SweepError(f"{file}: already exists") from None
