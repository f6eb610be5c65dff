"""What every fit does around its light curves: lock, resume, run, and write the pool."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from sweep import __version__
from sweep.engine.runner import Map, runner
from sweep.errors import SweepError
from sweep.lightcurves.checkpoints import Checkpoints, read_record
from sweep.lightcurves.fit_batch import Cuts
from sweep.lightcurves.model_info import SNANA_MAG_OFFSET
from sweep.lightcurves.output import Files
from sweep.lightcurves.results import Fits, Tally, write_spec, write_tables
from sweep.lightcurves.sanity import ImpossibleSampleError
from sweep.lightcurves.templates import TemplateBank
from sweep.progress import log
from sweep.spec import BUILTIN, Cluster
from sweep.store.claim import claim, refuse_inputs
from sweep.store.identity import as_stored, changes, flatten

if TYPE_CHECKING:
    from distributed import Client


class Source(Protocol):
    """Light curves to be fitted: files, or a simulation.

    Attributes
    ----------
    inputs
        The files that must not be replaced.
    small
        Whether the work is too little to start worker processes for.
    """

    inputs: list[Path]
    small: bool

    def identity(self) -> dict[str, Any]:
        """Everything about the light curves that decides the results, flat and as JSON holds it."""

    def fit(self, cuts: Cuts, checkpoints: Checkpoints, run: Map) -> None:
        """Fit and save the batches that `checkpoints` lacks."""

    def tables(self, checkpoints: Checkpoints) -> Iterator[pa.Table]:
        """The results of `fit_batch`, in the pool's order. It is called more than once."""

    def notes(self, checkpoints: Checkpoints) -> dict[str, Any]:
        """Whatever should come back as `Fits.notes`."""


def make_pool(
    source: Source,
    bank: TemplateBank,
    cuts: Cuts,
    *,
    out: str | os.PathLike[str] | None = None,
    anchor: str | os.PathLike[str] = BUILTIN,
    any_magnitude: bool = False,
    overwrite: bool = False,
    cluster: Cluster | None = None,
    client: "Client | None" = None,
) -> Fits:
    """Fit a source's light curves, or finish doing so. The options are those of `fit_lightcurves`."""
    inputs = [*source.inputs, *([] if anchor == BUILTIN else [Path(anchor).resolve(strict=True)])]
    with ExitStack() as stack:
        files = Files.beside(
            Path(out or Path(stack.enter_context(tempfile.TemporaryDirectory()), "p.parquet"))
        )
        refuse_inputs([*files.results, files.checkpoints], inputs)
        identity = _identity(source, bank, cuts, anchor) if out else {}
        staging = stack.enter_context(claim(files.pool, inputs))
        checkpoints = Checkpoints(files.checkpoints, staging)
        if record := _resume(checkpoints, files, identity, overwrite):
            return Fits(files, record)
        _warn_of_model(bank, cuts)
        try:
            with runner(cluster, client, small=source.small) as run:
                source.fit(cuts, checkpoints, run)
            tally = Tally(source.tables(checkpoints), any_magnitude)
            tally.check()
        except BaseException as error:
            if isinstance(error, ImpossibleSampleError) or checkpoints.is_empty():
                checkpoints.clear()
            raise
        # Until the new record is written, nothing may vouch for the contents of the files being replaced.
        staging.write(files.record, json.dumps({"job": None, "spec": files.owns_spec()}).encode())
        record = {"model": bank.name, "job": as_stored(identity), "notes": source.notes(checkpoints)}
        record |= write_tables(source.tables(checkpoints), tally, files, staging, bank, cuts)
        if not out:
            return Fits(files, record).loaded()
        record["spec"] = write_spec(Fits(files, record), staging, anchor)
        staging.write(files.record, json.dumps(record, indent=1).encode())
        checkpoints.clear()
        return Fits(files, record)


def _identity(
    source: Source, bank: TemplateBank, cuts: Cuts, anchor: str | os.PathLike[str]
) -> dict[str, Any]:
    versions = f"snia-sweep {__version__}, sncosmo {bank.sncosmo_version}"
    own = {"model": bank.digest(), "anchor": os.fspath(anchor), "versions": versions}
    return source.identity() | flatten(cuts) | own


def _resume(
    checkpoints: Checkpoints, files: Files, identity: dict[str, Any], overwrite: bool
) -> dict[str, Any] | None:
    """Make `checkpoints` ready for the job. Returns its record instead, if it has already been done."""
    files.refuse_strangers()
    unfinished, record = checkpoints.identity, read_record(files.record)
    earlier = record.get("job") if unfinished is None else unfinished
    changed = ""
    if earlier is not None:
        # Another version may describe the same inputs differently.
        same_version = earlier.get("versions") == identity.get("versions")
        changed = changes(earlier, identity) if same_version else "the version of snia-sweep or sncosmo"
    if unfinished is not None and not changed:
        log.info(f"Resuming from {files.checkpoints}.")
        return None
    if not overwrite:
        wanted = [files.pool, files.failures, *([files.spec] if record.get("spec") else [])]
        if earlier is not None and not changed and all(path.exists() for path in wanted):
            log.info(f"{files.pool} already holds this fit.")
            return record
        for path in [files.checkpoints] if unfinished is not None else filter(Path.exists, files.results):
            cause = f"is from a fit that differs in {changed}" if changed else "already exists"
            raise SweepError(f"{path} {cause}; choose another --out, or pass --overwrite")
    checkpoints.begin(identity)
    return None


def _warn_of_model(bank: TemplateBank, cuts: Cuts) -> None:
    if bank.info.mag_offset != SNANA_MAG_OFFSET:
        log.warning(
            f"The model's INFO file gives a MAG_OFFSET of {bank.info.mag_offset:g}, and not the usual "
            f"{SNANA_MAG_OFFSET}: fit the anchor with the same model."
        )
    first, last = bank.phases
    if cuts.phase_range[0] < first or cuts.phase_range[1] > last:
        log.warning(f"The model covers phases {first:g} to {last:g} only: no point beyond them is fitted.")
