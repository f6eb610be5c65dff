"""`sweep simulate`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sweep.cli.cluster_options import with_cluster_options
from sweep.cli.fit import show_fits

if TYPE_CHECKING:
    from sweep.lightcurves.simulate import Simulated, Simulation


@with_cluster_options
def command(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.toml", help="The survey and its transients.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the light curves, or the pool.")],
    seed: Annotated[int | None, typer.Option(metavar="S", help="Use this seed, not the spec's.")] = None,
    scale: Annotated[float, typer.Option(metavar="X", help="Multiply the area and the counts by X.")] = 1.0,
    fit: Annotated[
        bool, typer.Option("--fit", help="Fit the light curves as they are made, and keep only the pool.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the results of a different simulation.")
    ] = False,
    *,
    cluster: dict[str, Any],
) -> None:
    """Simulate light curves of SNe Ia and contaminants, ready for `sweep fit` or already fitted.

    The same command resumes an interrupted simulation.
    """
    from sweep.display import Table, show
    from sweep.lightcurves.simulate import Simulation, simulate

    settings = Simulation.read(spec).scaled(scale)
    changes = {} if seed is None else {"seed": seed}
    settings = settings.replace(cluster=settings.cluster.replace(**cluster), **changes)
    result = simulate(settings, out, fit=fit, overwrite=overwrite)
    rows = [(name, *(f"{n:,}" for n in counts)) for name, *counts in result.counts.itertuples()]
    show(Table("", ("population", *result.counts), rows))
    if result.fits:
        show_fits(result.fits)
    else:
        print(f"\nNext: sweep fit {shlex.join(map(str, _fit_arguments(settings, result, out)))}")


def _fit_arguments(settings: "Simulation", result: "Simulated", out: Path) -> list[Any]:
    """Those with which `sweep fit` makes the pool that --fit would."""
    from sweep.lightcurves.models import DEFAULT_MODEL
    from sweep.lightcurves.simulation.fitted_pool import POOL

    words = [result.photometry, "--metadata", result.metadata]
    options = settings.fit.model_dump(exclude_defaults=True) | {"model": result.model}
    for key, value in options.items():
        if value not in (None, DEFAULT_MODEL):
            words += [f"--{key.replace('_', '-')}", *(value if isinstance(value, tuple) else [value])]
    return [*words, "--out", out / POOL]
