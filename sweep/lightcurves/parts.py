"""The finished batches of a fit, kept on disk so that an interrupted one resumes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from sweep.errors import SweepError


class Parts:
    """A folder with the description of one job, and a Parquet file for each batch that is done.

    A batch is known by its stream (a photometry file's position, or one past the last for rows that were
    regrouped) and its number in that stream.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other processes. If it ends with no batch, it is removed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = self.folder / "lock"
        try:
            held = FileLock(lock).acquire(blocking=False)
        except Timeout:
            raise SweepError(f"{self.folder}: another fit is writing this pool now") from None
        with held:
            try:
                yield
            finally:
                if not self.paths():
                    self.clear()
                    lock.unlink(missing_ok=True)
                    with suppress(OSError):  # it holds someone else's files
                        self.folder.rmdir()

    @property
    def job(self) -> dict[str, Any] | None:
        """The job whose batches are here, if there are any."""
        return read_record(self.folder / "job.json") if self.paths() else None

    def begin(self, job: dict[str, Any]) -> None:
        """Discard what is here, and start a job."""
        self.clear()
        with self.writing(self.folder / "job.json") as draft:
            draft.write_text(json.dumps(job), encoding="utf-8")

    def clear(self) -> None:
        """Remove the files that a fit puts here, and no others."""
        self.discard_batches()
        (self.folder / "job.json").unlink(missing_ok=True)

    def discard_batches(self) -> None:
        """Start the same job again."""
        for pattern in ("read-*", "part-*.parquet", "*.writing", "regroup-*/*"):
            for path in self.folder.glob(pattern):
                path.unlink()
        for scratch in self.folder.glob("regroup-*"):
            scratch.rmdir()

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a file to write, which then takes the place of `path` in one step."""
        draft = self.folder / f"{path.name}.writing"
        yield draft
        draft.replace(path)

    def path(self, stream: int, number: int) -> Path:
        """Where a batch is, or will be."""
        return self.folder / f"part-{stream:06}-{number:06}.parquet"

    def paths(self, stream: int | None = None) -> list[Path]:
        """The finished batches of one stream or of all, in order."""
        return sorted(self.folder.glob("part-*.parquet" if stream is None else f"part-{stream:06}-*.parquet"))

    def save(self, stream: int, number: int, fits: pd.DataFrame) -> None:
        """Keep a finished batch."""
        with self.writing(self.path(stream, number)) as draft:
            fits.to_parquet(
                draft, index=False, compression=None, use_dictionary=False, write_statistics=False
            )

    def mark_read(self, stream: int, batches: int) -> None:
        """Record how many batches a stream has in all."""
        (self.folder / f"read-{stream}-{batches}").touch()

    def complete(self, stream: int) -> bool:
        """Whether every batch of a stream is done, so that its file need not be read again."""
        return (self.folder / f"read-{stream}-{len(self.paths(stream))}").exists()

    def frames(
        self, stream: int | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """The finished batches' rows."""
        for path in self.paths(stream):
            yield pd.read_parquet(path, columns=None if columns is None else list(columns), use_threads=False)


def read_record(path: Path) -> dict[str, Any]:
    """A JSON record of a job, which is empty if the file is absent or is something else."""
    with suppress(OSError, ValueError):
        if isinstance(record := json.loads(path.read_text(encoding="utf-8")), dict):
            return record
    return {}
