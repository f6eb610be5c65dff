"""`sweep report`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    cube: Annotated[Path, typer.Argument(metavar="CUBE.zarr", help="The cube, finished or not.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path("report"),
    sample_size: Annotated[
        int | None,
        typer.Option(metavar="N", help="The size that the page shows. [default: the nearest to 3000]"),
    ] = None,
) -> None:
    """Write a cube's findings as one HTML page, with its figures as PDF and PNG and its tables as CSV.

    Only an earlier report's files are ever replaced.
    """
    import textwrap

    from sweep.progress import log
    from sweep.report.page import PAGE
    from sweep.report.write import write_report

    report = write_report(cube, out, sample_size=sample_size)
    if report.unfinished:
        log.warning(report.unfinished)
    for paragraph in (*report.findings, *report.cautions):
        print(textwrap.fill(paragraph, 100), end="\n\n")
    print(f"The report is {out / PAGE}")
