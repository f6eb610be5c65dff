"""Fit light curves that are in files: workers read and fit the pieces, and this process keeps the results.

A piece of Parquet, plain text, or SNANA's FITS or text is about 250,000 points, or a quarter of a row group
if that is more. Gzip can only be read in order, so the command itself unzips up to four gzipped files. With
more, on more than four cores, a piece is a whole file. Workers need none of sncosmo's data, and each holds
the metadata.

If an object's rows are far apart, the fit regroups them on disk beside the pool, on one core, and starts
again. That takes about 70 bytes a row. One object may have 250,000 points.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.engine.runner import THREADS_PER_PROCESS, Map
from sweep.kernels.compiler import load_compiler
from sweep.kernels.salt.records import Templates
from sweep.lightcurves import batch
from sweep.lightcurves.calibration import Calibration
from sweep.lightcurves.checkpoints import Checkpoints, pack, unpack
from sweep.lightcurves.fit_batch import NO_PHOTOMETRY, Cuts
from sweep.lightcurves.piece_fitter import Outcome, PieceFitter, Stream, run_task, table_pieces
from sweep.lightcurves.readers.catalogue import Keys, id_keys
from sweep.lightcurves.readers.grouping import ScatteredError, SeenObjects, regrouped, whole_runs
from sweep.lightcurves.readers.inputs import LightCurves
from sweep.lightcurves.readers.metadata import objects_of
from sweep.lightcurves.readers.reading import Filter, Label
from sweep.lightcurves.sanity import check_magnitudes, magnitudes
from sweep.lightcurves.settings import ReadingSettings
from sweep.lightcurves.templates import TemplateBank
from sweep.progress import log, progress_bar
from sweep.store.identity import content_hash, flatten

#: Below this many bytes of photometry, starting worker processes takes longer than they save.
_SMALL = 50_000_000
#: The most cores that this process can keep busy by unzipping files for them.
_CORES_FED = 4
#: A batch with this many survivors is enough to stop a fit whose magnitudes are impossible.
_ENOUGH_TO_JUDGE = 100
#: The streams, which name their checkpoints. If pieces are ever cut elsewhere, the first two need new names.
_FILE, _ENDS, _REGROUPED = "file", "joined", "regrouped"

_Recorder = Callable[[pa.Table], None]


class _Progress(NamedTuple):
    """What `FileSource.fit` was given, and the keys that have been saved."""

    cuts: Cuts
    checkpoints: Checkpoints
    run: Map
    done: set[str]


class FileSource:
    """The `Source` of `fit_lightcurves`. It refuses what it can before any fit begins.

    Parameters
    ----------
    curves, calibration, settings
        The open inputs, what their bands stand for, and how they are read.
    bank
        Waits for the model to be loaded, and returns it.
    hashed
        Whether `identity` will be asked for. The files are then hashed while all else gets ready.
    """

    def __init__(
        self,
        curves: LightCurves,
        calibration: Calibration,
        settings: ReadingSettings,
        bank: Callable[[], TemplateBank],
        hashed: bool,
    ) -> None:
        self._curves, self._calibration, self._settings = curves, calibration, settings
        curves.best_redshift()
        origins = [t.origin for t in curves.tables] + [origin for r in curves.snana for origin in r.origins]
        calibration.prepare(origins)
        groups = {
            "photometry": curves.photometry,
            "metadata": curves.metadata,
            "calibration": calibration.files,
        }
        self.inputs = [source for group in groups.values() for source in group if isinstance(source, Path)]
        self.small = sum(path.stat().st_size for path in self.inputs) < _SMALL
        self._filters: dict[Label, Filter | None] = {}
        self._fitted: list[Keys] = []
        self._judged, self._bank = settings.any_magnitude, bank
        sample, hashers = curves.sample(), ThreadPoolExecutor(THREADS_PER_PROCESS)
        self._hashes = {
            name: [hashers.submit(content_hash, s) for s in group if hashed] for name, group in groups.items()
        }
        hashers.shutdown(wait=False)
        try:
            self._learn(sample.used_labels() if sample else ())
            load_compiler()  # while a second process, if there is one, loads those bands
            self._templates()
        except BaseException:
            hashers.shutdown(wait=False, cancel_futures=True)  # or Python would finish them before it exits
            raise
        readers = [(reader.pieces, reader.sequential) for reader in curves.snana] + [
            (partial(table_pieces, table, number, batch.BATCH_POINTS), table.table.sequential)
            for number, table in enumerate(curves.tables)
        ]
        self._files = [Stream(f"{_FILE}{number:06}", *reader) for number, reader in enumerate(readers)]

    def identity(self) -> dict[str, Any]:
        """Inputs count by content, with the objects that their names give and a README's classes."""
        contents = {name: [each.result() for each in group] for name, group in self._hashes.items()}
        contents["photometry"] += [table.only_object for table in self._curves.tables]
        contents["photometry"] += [
            str(reader.objects["class"].dropna().unique().tolist()) for reader in self._curves.snana
        ]
        digests = {
            name: f"sha256:{hashlib.sha256(' '.join(each).encode()).hexdigest()}"
            for name, each in contents.items()
        }
        return flatten(self._settings, skip=["any_magnitude"]) | digests | self._calibration.identity()

    def notes(self, checkpoints: Checkpoints) -> dict[str, Any]:
        """There are none."""
        return {}

    def fit(self, cuts: Cuts, checkpoints: Checkpoints, run: Map) -> None:
        """Fit the pieces that `checkpoints` lacks, on the hope that each object's rows are together."""
        self._announce()
        progress = _Progress(cuts, checkpoints, run, set(checkpoints.done()))
        resumed = bool(progress.done)
        if any(key.startswith(_REGROUPED) for key in progress.done):
            self._fit_regrouped(progress)
        elif not self._fit_in_order(progress):
            log.info("Some objects' rows lie apart, or in several files: regrouping them on disk first.")
            checkpoints.discard()
            self._fit_regrouped(progress._replace(done=set()))
        if not resumed and (idle := self._calibration.idle_exclusions(self._filters)):
            log.warning(f"--exclude-band names {', '.join(idle)}, which the photometry does not have.")

    def _fit_in_order(self, progress: _Progress) -> bool:
        """Fit the files' pieces, and then the objects at their ends. False if rows prove to be scattered."""
        tables, seen = self._curves.tables, SeenObjects()
        with progress_bar("Fitting", self._curves.count or None) as advance:

            def record(fits: pa.Table) -> None:
                advance(len(fits))
                if tables:
                    seen.add(self._note(fits))

            try:
                self._fit_streams(self._files, progress, record)
                if tables:
                    ends = Stream(_ENDS, lambda: whole_runs(self._ends(progress.checkpoints), tables))
                    self._fit_streams([ends], progress, record)
                seen.check()
            except ScatteredError:
                return False
        return True

    def _fit_regrouped(self, progress: _Progress) -> None:
        tables, scratch = self._curves.tables, progress.checkpoints.staging.folder
        stream = Stream(_REGROUPED, lambda: whole_runs(regrouped(tables, scratch), tables))
        with progress_bar("Fitting", self._curves.count or None) as advance:
            self._fit_streams([stream], progress, lambda fits: advance(len(self._note(fits))))

    def _note(self, fits: pa.Table) -> Keys:
        """Remember that these objects have photometry. Returns their keys."""
        self._fitted.append(id_keys(fits["id"].to_pandas()))
        return self._fitted[-1]

    def _fit_streams(self, streams: list[Stream], progress: _Progress, record: _Recorder) -> None:
        """Bring each stream to its end. A piece with a new band stops the round, which then starts again."""
        cuts, checkpoints, run, done = progress
        names = {stream.name for stream in streams}
        for key in sorted(done):
            name, _, number = key.partition("-")
            if name in names and number.isdigit() and len(fits := unpack(checkpoints.load(key))[0]):
                record(fits)
        while streams := [stream for stream in streams if not _is_complete(stream, checkpoints, done)]:
            tasks = self._until_new_band(_tasks(streams, done, run.cores, checkpoints))
            for outcomes in run(run_task, tasks, (self._fitter(cuts),)):
                for outcome in outcomes:
                    self._keep(outcome, progress, record)

    def _until_new_band(self, tasks: Iterator[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
        known = len(self._filters)
        return takewhile(lambda _: len(self._filters) == known, tasks)

    def _keep(self, outcome: Outcome, progress: _Progress, record: _Recorder) -> None:
        if outcome.content is None:
            self._learn(outcome.labels)
            return
        progress.checkpoints.save(outcome.key, outcome.content)
        progress.done.add(outcome.key)
        if not outcome.is_count and len(fits := unpack(outcome.content)[0]):
            record(fits)
            if not self._judged:
                self._judged = True
                check_magnitudes(magnitudes(fits), _ENOUGH_TO_JUDGE)

    def _learn(self, labels: Iterable[Label]) -> None:
        for label in (label for label in labels if label not in self._filters):
            self._filters[label] = found = self._calibration.filter(label)
            if found:
                self._bank().request(self._calibration.band(found.name), found.dust)

    def _templates(self) -> tuple[list[tuple[str, str]], Templates]:
        """The bands that are known so far, each a name and a law of dust; and their tables."""
        bands = list(dict.fromkeys((found.name, found.dust) for found in self._filters.values() if found))
        curves = [self._calibration.band(name) for name, _ in bands]
        return bands, self._bank().templates(curves, [law for _, law in bands])

    def _fitter(self, cuts: Cuts) -> PieceFitter:
        bands, templates = self._templates()
        # A law that the user names is applied even where the file says that dust has been taken out.
        dereddened = self._settings.dereddened or (False if self._settings.dust else None)
        tables = [table.without_rows() for table in self._curves.tables]
        return PieceFitter(
            tables, self._curves.context, dict(self._filters), bands, templates, cuts, dereddened
        )

    def _announce(self) -> None:
        curves, settings = self._curves, self._settings
        curves.announce()
        self._calibration.announce(
            sorted({name for r in curves.snana for name in r.objects["survey"].dropna().unique()})
        )
        if settings.dereddened:
            return
        if corrected := [table.table.name for table in curves.tables if table.origin.dereddened]:
            note = f"The fluxes of {corrected[0]} are already corrected for Milky Way dust"
            if settings.dust:
                log.warning(f"{note}. --dust corrects them again, which makes mB too bright and c too blue.")
            else:
                log.info(f"{note}, so the fit leaves it out.")
        if table := curves.table_without_dust():
            log.warning(f"{table} has no mwebv column: the fluxes are taken to be free of Milky Way dust.")

    def _ends(self, checkpoints: Checkpoints) -> Iterator[pd.DataFrame]:
        """The rows that the pieces handed back."""
        for stream in self._files:
            for _, notes in _saved(stream, checkpoints):
                yield from map(pd.DataFrame, notes["ends"])

    def tables(self, checkpoints: Checkpoints) -> Iterator[pa.Table]:
        """The fits in the order of the files, and then the objects that have no photometry."""
        yield from filter(len, self._in_order(checkpoints))
        keys = np.concatenate([np.empty(0, np.uint64), *self._fitted])
        catalogue = self._curves.context.catalogue
        listed = catalogue if self._curves.tables and catalogue and catalogue.has_redshifts else None
        if listed and (absent := ~pd.Series(listed.keys).isin(keys)).any():
            objects = objects_of(listed.facts[absent], self._curves.context.choices.redshift_kind)
            yield unpack(pack(objects.assign(reason=NO_PHOTOMETRY)))[0]

    def _in_order(self, checkpoints: Checkpoints) -> Iterator[pa.Table]:
        if checkpoints.has((stream := Stream(_REGROUPED)).key()):
            yield from (fits for fits, _ in _saved(stream, checkpoints))
            return
        joined = [fits for fits, _ in _saved(Stream(_ENDS), checkpoints)] if self._curves.tables else []
        ends = pa.concat_tables(joined, promote_options="permissive") if joined else pa.table({"id": []})
        row_after, start = {name: row + 1 for row, name in enumerate(ends["id"].to_pylist())}, 0
        for stream in self._files:
            for fits, notes in _saved(stream, checkpoints):
                if len(fits) and notes["ends"]:
                    stop = max(start, row_after[notes["ends"][0]["id"][0]])
                    yield ends[start:stop]
                    start = stop
                yield fits
        yield ends[start:]


def _tasks(
    streams: list[Stream], done: set[str], cores: int, checkpoints: Checkpoints
) -> Iterator[tuple[Any, ...]]:
    """A task for each piece; or for each gzipped file, if there are more than this process could unzip."""
    delegated = min(cores, sum(stream.sequential for stream in streams)) > _CORES_FED
    for stream in sorted(streams, key=lambda stream: not (delegated and stream.sequential)):
        if delegated and stream.sequential:
            yield PieceFitter.fit_stream, stream, {key for key in done if key.startswith(stream.name)}
            continue
        count = 0
        for count, piece in enumerate(stream.pieces(), start=1):
            if stream.key(count - 1) not in done:
                yield PieceFitter.fit_piece, stream.key(count - 1), piece
        checkpoints.save(stream.key(), json.dumps(count).encode())
        done.add(stream.key())


def _keys(stream: Stream, checkpoints: Checkpoints) -> Iterator[str]:
    return map(stream.key, range(json.loads(bytes(checkpoints.load(stream.key())))))


def _is_complete(stream: Stream, checkpoints: Checkpoints, done: set[str]) -> bool:
    return stream.key() in done and done.issuperset(_keys(stream, checkpoints))


def _saved(stream: Stream, checkpoints: Checkpoints) -> Iterator[tuple[pa.Table, dict[str, Any]]]:
    return (unpack(checkpoints.load(key)) for key in _keys(stream, checkpoints))
