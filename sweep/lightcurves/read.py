"""Light curves from any format that `sweep fit` reads, as a stream of batches in this process."""

from collections.abc import Iterator, Mapping

from sweep.lightcurves.batch import Batch
from sweep.lightcurves.calibration import Calibration
from sweep.lightcurves.readers.catalogue import id_keys
from sweep.lightcurves.readers.grouping import ScatteredError, SeenObjects, in_order, regrouped, whole_runs
from sweep.lightcurves.readers.inputs import Inputs, LightCurves
from sweep.lightcurves.readers.reading import Reading
from sweep.lightcurves.readers.tables import assemble
from sweep.lightcurves.settings import ReadingSettings
from sweep.pools.classes import Classes

__all__ = ["Batch", "ScatteredError", "read_lightcurves"]


def read_lightcurves(
    photometry: Inputs,
    metadata: Inputs | None = None,
    *,
    redshift: str | None = None,
    classes: Classes = None,
    bands: Mapping[str, str] | None = None,
    regroup: bool = False,
) -> Iterator[Batch]:
    """Stream whole light curves, in sncosmo's bands and with E(B-V) as it is listed.

    Each batch's objects have a column `dereddened`, true where the fluxes are already corrected for dust.

    Parameters
    ----------
    photometry, metadata, redshift, classes, bands
        As for `fit_lightcurves`. No kcor file is applied.
    regroup
        Gather each object's rows first, in temporary files. Without this, rows that lie far from the
        rest of their object's raise `ScatteredError`.
    """
    settings = ReadingSettings(redshift=redshift)
    curves = LightCurves(photometry, metadata, settings, classes)
    calibration = Calibration("none", bands or {}, settings)
    curves.sample()
    for reading in _readings(curves, regroup):
        yield reading.calibrated({label: calibration.filter(label) for label in reading.used_labels()})[0]


def _readings(curves: LightCurves, regroup: bool) -> Iterator[Reading]:
    yield from (piece.read(curves.context) for reader in curves.snana for piece in reader.pieces())
    seen = SeenObjects()
    for rows in whole_runs(
        regrouped(curves.tables, None) if regroup else in_order(curves.tables), curves.tables
    ):
        reading = assemble(rows, curves.tables, curves.context)
        if not regroup:
            seen.add(id_keys(reading.objects["id"]))
        yield reading
    seen.check()
