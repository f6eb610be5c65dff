"""`sweep simulate`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from sweep.cli.cluster_options import with_cluster_options


@with_cluster_options
def command(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.toml", help="The survey and its transients.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the light curves.")],
    seed: Annotated[int | None, typer.Option(metavar="S", help="Use this seed, not the spec's.")] = None,
    scale: Annotated[float, typer.Option(metavar="X", help="Multiply the area and the counts by X.")] = 1.0,
    *,
    cluster: dict[str, Any],
) -> None:
    """Simulate light curves of SNe Ia and contaminants, ready for `sweep fit`."""
    from sweep.lightcurves.models import DEFAULT_MODEL
    from sweep.lightcurves.simulate import Simulation, simulate

    settings = Simulation.read(spec).scaled(scale)
    changes = {} if seed is None else {"seed": seed}
    result = simulate(settings.replace(cluster=settings.cluster.replace(**cluster), **changes), out)
    print(
        result.counts.reset_index()
        .map(lambda v: v if isinstance(v, str) else f"{v:,}")
        .to_string(index=False)
    )
    model = [] if result.model in (None, DEFAULT_MODEL) else ["--model", result.model]
    words = [result.photometry, "--metadata", result.metadata, *model, "--out", out / "pool.parquet"]
    print(f"\nNext: sweep fit {shlex.join(map(str, words))}")
