"""Bring each object's rows together, where pieces or files have cut them apart."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from sweep.errors import SweepError
from sweep.lightcurves import batch
from sweep.lightcurves.readers.catalogue import Keys, id_keys
from sweep.lightcurves.readers.tables import PhotometryTable, too_many_points

#: Rows out of order are spread over this many files, each of which must fit in memory.
_BUCKETS = 128


class ScatteredError(SweepError):
    """An object's rows lie far apart, or in several files, so a batch already yielded lacked some."""


class SeenObjects:
    """The objects that have been read. Repeats are sought whenever their number has doubled."""

    def __init__(self) -> None:
        self._keys: list[Keys] = [np.empty(0, np.uint64)]
        self._unchecked = 0

    def add(self, keys: Keys) -> None:
        """Record that the objects with these `id_keys` are complete."""
        self._keys.append(keys)
        self._unchecked += len(keys)
        if self._unchecked >= self._keys[0].size:
            self.check()

    def check(self) -> None:
        """Raise `ScatteredError` if some object was recorded twice."""
        keys = np.sort(np.concatenate(self._keys))
        self._keys, self._unchecked = [keys], 0
        if (keys[1:] == keys[:-1]).any():
            raise ScatteredError("some object's rows lie far apart, or in two files; sort them by object")


def split_ends(rows: pd.DataFrame) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    """The rows of a piece's first and last objects, which may go on in its neighbours; and the rest."""
    ends = [(rows["id"] == name).to_numpy(bool) for name in dict.fromkeys(rows["id"].iloc[[0, -1]])]
    return [_chosen(rows, end) for end in ends], _chosen(rows, ~(ends[0] | ends[-1]))


def _chosen(rows: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
    """``rows[chosen]``, without a copy if they are consecutive."""
    run = slice(chosen.argmax(), chosen.argmax() + np.count_nonzero(chosen))
    return rows.iloc[run] if chosen[run].all() else rows[chosen]


def whole_runs(chunks: Iterable[pd.DataFrame], tables: Sequence[PhotometryTable]) -> Iterator[pd.DataFrame]:
    """Cut a stream of rows between objects, at places that do not depend on how it was chunked."""
    held, count = [], 0
    for chunk in chunks:
        held.append(chunk)
        count += len(chunk)
        while count > batch.BATCH_POINTS:
            rows = pd.concat(held, ignore_index=True)
            ids = rows["id"].iloc[: batch.BATCH_POINTS + 1]
            others = np.flatnonzero((ids != ids.iloc[-1]).to_numpy(bool))
            if not others.size:
                raise too_many_points(tables[rows["table"][0]].table.name, ids.iloc[-1])
            yield rows.iloc[: others[-1] + 1]
            held, count = [rows.iloc[others[-1] + 1 :]], count - others[-1] - 1
    if count:
        yield pd.concat(held, ignore_index=True)


def in_order(tables: Sequence[PhotometryTable]) -> Iterator[pd.DataFrame]:
    """The rows of all the tables, as they lie."""
    return (rows for number, table in enumerate(tables) for rows in table.rows(table.table, number))


def regrouped(tables: Sequence[PhotometryTable], scratch: Path | None) -> Iterator[pd.DataFrame]:
    """The rows of all the tables with each object's together, by way of temporary files."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        writers: dict[tuple[int, int], pa.RecordBatchStreamWriter] = {}
        schemas: list[pa.Schema] = []
        with ExitStack() as stack:
            for rows in in_order(tables):
                columns = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
                if columns.schema not in schemas:
                    schemas.append(columns.schema)
                codes, ids = pd.factorize(rows["id"])
                buckets = (id_keys(pd.Series(ids)) % _BUCKETS)[codes]
                for bucket, members in pd.Series(buckets).groupby(buckets).indices.items():
                    if (key := (int(bucket), schemas.index(columns.schema))) not in writers:
                        file = stack.enter_context(pa.OSFile(f"{folder}/{key}", "wb"))
                        writers[key] = stack.enter_context(pa.ipc.new_stream(file, columns.schema))
                    writers[key].write(columns.take(members))
        for bucket in sorted({bucket for bucket, _ in writers}):
            rows = pd.concat(_read(f"{folder}/{key}") for key in sorted(writers) if key[0] == bucket)
            yield rows.take(np.argsort(pd.factorize(rows["id"])[0], kind="stable"))


def _read(path: str) -> pd.DataFrame:
    with pa.OSFile(path) as file:
        return pa.ipc.open_stream(file).read_pandas()
