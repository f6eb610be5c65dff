"""`sweep fit`: from light curves to a pool."""

import os
import shlex
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sweep.cli.cluster_options import with_cluster_options
from sweep.cli.table_options import ColumnMap, column_map
from sweep.errors import SweepError

if TYPE_CHECKING:
    from sweep.lightcurves.results import Fits

_Range = tuple[float, float] | None


@with_cluster_options
def command(
    photometry: list[Path],
    out: Annotated[Path, Option(metavar="POOL", help="The pool to write: .parquet, .fitres or .fitres.gz.")],
    cluster: dict[str, Any],
    metadata: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A table of objects, which overrides headers. Repeatable."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A SALT2 or SALT3 NAME, NAME@VERSION or directory. [default: the paper's]"
        ),
    ] = None,
    redshift: Annotated[
        str | None, Option(metavar="COLUMN", help="Fit at this redshift. [default: true, else spectroscopic]")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="SCHEME", help="What class codes mean: a scheme, or a list as 1=Ia,20=II.")
    ] = None,
    columns: ColumnMap = None,
    calibration: Annotated[
        str | None,
        Option(metavar="KCOR.fits|none", help="SNANA's bands and zero points. [default: the header's file]"),
    ] = None,
    band: Annotated[
        list[str] | None,
        Option(
            metavar="LABEL=NAME[@SYSTEM]", help="A label's band, as g=ps1::g or B=B.dat@vega. Repeatable."
        ),
    ] = None,
    magsys: Annotated[
        str | None, Option(metavar="SYSTEM", help="The magnitude system of bands that state none.")
    ] = None,
    zero_point: Annotated[
        float | None, Option(metavar="MAG", help="The zero point of all fluxes, as 31.4 for nJy.")
    ] = None,
    exclude_band: Annotated[
        list[str] | None, Option(metavar="LABELS", help="Leave out these bands, as U,u. Repeatable.")
    ] = None,
    photflag_mask: Annotated[
        int, Option(metavar="MASK", help="Leave out points whose PHOTFLAG shares a bit with this.")
    ] = 0,
    error_floor: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Add this part of each flux to its error, in quadrature."),
    ] = None,
    dust: Annotated[
        str | None,
        Option(
            metavar="f99|od94|ccm89", help="The law of Milky Way dust. [default: od94; none for PLAsTiCC]"
        ),
    ] = None,
    dereddened: Annotated[
        bool, Option("--dereddened", help="The fluxes are free of Milky Way dust: ignore mwebv.")
    ] = False,
    mwebv_error: Annotated[
        float | None, Option(metavar="FRACTION", help="The error of E(B-V). [default: each object's own]")
    ] = None,
    any_magnitude: Annotated[
        bool, Option("--any-magnitude", help="Accept a sample far brighter or fainter than SNe Ia.")
    ] = False,
    anchor: Annotated[str, Option(metavar="FILE", help="The low-redshift sample for the spec.")] = "builtin",
    phase_range: Annotated[
        _Range, Option(metavar="LOW HIGH", help="Rest days fitted. [default: -15 45]")
    ] = None,
    wave_range: Annotated[
        _Range, Option(metavar="LOW HIGH", help="Mean rest wavelengths fitted. [default: 3100 7000]")
    ] = None,
    min_snr: Annotated[float | None, Option(help="Signal to noise needed in two bands. [default: 5]")] = None,
    x1_max: Annotated[float | None, Option(help="The cut on |x1|. [default: 3]")] = None,
    c_max: Annotated[float | None, Option(help="The cut on |c|. [default: 0.3]")] = None,
    min_fitprob: Annotated[float | None, Option(help="The cut on fit probability. [default: 0.01]")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the results of a different fit.")] = False,
) -> None:
    """Fit SALT2 or SALT3 to light curves, and write a pool and a spec for it.

    PHOTOMETRY is PLAsTiCC's or plain tables of measurements, or SNANA's FITS or text files or their folder.
    The same command resumes an interrupted fit.
    """
    options: dict[str, Any] = {
        "model": model,
        "phase_range": phase_range,
        "wave_range": wave_range,
        "min_snr": min_snr,
        "x1_max": x1_max,
        "c_max": c_max,
        "min_fitprob": min_fitprob,
        "error_floor": error_floor,
        "mwebv_error": mwebv_error,
    }
    with _sncosmo_aside(cluster.get("workers")):
        from sweep.lightcurves.fit import fit_lightcurves
        from sweep.spec import Cluster

        fits = fit_lightcurves(
            photometry,
            metadata or None,
            out=out,
            redshift=redshift,
            classes=_pairs("--classes", classes.split(",")) if classes and "=" in classes else classes,
            bands=_pairs("--band", band or []),
            columns=column_map(columns),
            calibration=calibration,
            magsys=magsys,
            zero_point=zero_point,
            exclude_bands=[label.strip() for labels in exclude_band or [] for label in labels.split(",")],
            photflag_mask=photflag_mask,
            dust=dust,
            dereddened=dereddened,
            any_magnitude=any_magnitude,
            anchor=anchor,
            overwrite=overwrite,
            cluster=Cluster().replace(**cluster),
            **{key: value for key, value in options.items() if value is not None},
        )
    show_fits(fits)


def _sncosmo_aside(workers: int | None) -> AbstractContextManager[None]:
    """Have a second core, if there is one, load sncosmo, the model and the bands."""
    if sys.platform != "linux" or "numpy" in sys.modules or 1 in (workers, len(os.sched_getaffinity(0))):
        return nullcontext()  # NumPy starts threads, after which a fork is not safe
    from sweep.engine.second_process import second_process

    # A fit has no large matrix, and BLAS's idle threads would spin on the core that the other process needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return second_process(_import_sncosmo, "fork")


def _import_sncosmo() -> None:
    import sncosmo  # noqa: F401


def _pairs(flag: str, items: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        key, _, value = map(str.strip, item.partition("="))
        if not key or not value or pairs.setdefault(key, value) != value:
            raise SweepError(f"{flag}: expected LABEL=NAME, once for each label, not {item!r}")
    return pairs


def show_fits(fits: "Fits") -> None:
    """Print what survived, what did not, and the next command."""
    from sweep.display import Table, show

    table = []
    for field, counts in fits.survival.groupby("field"):
        rows = counts.droplevel("field")[["submitted", "survived"]]
        total = rows.sum()
        lines: list[tuple[Any, ...]] = [*rows.itertuples(), ("total", *total)]
        for name, submitted, survived in lines:
            shares = (f"{100 * survived / max(whole, 1):.1f}" for whole in (submitted, total["survived"]))
            table.append((fits.surveys[str(field)], name, f"{submitted:,}", f"{survived:,}", *shares))
    show(Table("", ("survey", "class", "submitted", "survive", "% survive", "% of pool"), table, labels=2))
    print(f"\n{fits.survival['survived'].sum():,} objects are in {fits.path}.")
    print(f"{fits.reasons.sum():,} are in {fits.files.failures}{':' if len(fits.reasons) else '.'}")
    for reason, count in fits.reasons.items():
        print(f"{count:>11,}  {reason}")
    if fits.spec:
        cube = fits.spec.with_suffix(".zarr")
        print(f"Next: {shlex.join(['sweep', 'run', str(fits.spec), '--out', str(cube)])}")
