"""How any command writes its output: one run at a time, each file whole or not at all, and no input lost.

A run drafts its files in a staging directory of its own, hidden beside the output, and renames them into
place. The next run removes what a killed one left there, after which its stray workers cannot write.
"""

import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from sweep.errors import SweepError
from sweep.progress import log

_RUN_NAME = "[0-9a-f]" * 32


@dataclass(frozen=True)
class Staging:
    """One run's means of changing its output. `folder` also serves for scratch files."""

    folder: Path
    inputs: tuple[Path, ...] = ()

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a draft, which takes the place of `path` in one step unless the block raises."""
        refuse_inputs([path], self.inputs)
        draft = self.folder / uuid.uuid4().hex
        try:
            yield draft
            draft.replace(path)
        except FileNotFoundError:
            if self.folder.exists():
                raise
            raise SweepError(f"{path}: this run has ended, or another has taken over") from None

    def write(self, path: Path, content: bytes | memoryview) -> None:
        """Replace `path` in one step."""
        try:
            with self.writing(path) as draft:
                draft.write_bytes(content)
        except OSError as error:
            raise SweepError(f"{path}: {error.strerror}; put that right, and repeat the command") from None

    def remove(self, *paths: Path) -> None:
        """Remove files that the command is known to have written, or none if any is an input."""
        refuse_inputs(paths, self.inputs)
        for path in paths:
            path.unlink(missing_ok=True)


@contextmanager
def claim(out: Path, inputs: Iterable[Path] = ()) -> Iterator[Staging]:
    """Hold the file or folder `out` against other runs. The lock ends with the process, however that ends."""
    out = out.resolve()
    refuse_inside_cube(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    # The wait outlasts `is_claimed`. A soft lock is a marker file, which would outlive a killed run.
    lock = filelock.FileLock(_hidden(out, "lock"), timeout=0.2, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise SweepError(f"{out}: another run is writing to it") from None
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        log.warning(f"{out.parent} has no file locks: a second run on {out.name} would stop this one.")
    try:
        with stage(out, inputs) as staging:
            yield staging
    finally:
        lock.release()


@contextmanager
def stage(out: Path, inputs: Iterable[Path] = ()) -> Iterator[Staging]:
    """Staging without a lock, for output that is written in a moment."""
    refuse_inside_cube(out)
    runs = _hidden(out, "staging")
    staging = Staging(runs / uuid.uuid4().hex, tuple(inputs))
    abandoned = list(runs.glob(_RUN_NAME))
    refuse_inputs([out, *abandoned], staging.inputs)
    for old in abandoned:
        # Renamed first, since a stray worker could keep a directory from ever being empty.
        shutil.rmtree(old.replace(runs / uuid.uuid4().hex), ignore_errors=True)
    staging.folder.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging.folder, ignore_errors=True)
        with suppress(OSError):
            runs.rmdir()


def require_new(out: Path) -> None:
    """Refuse, before any work is done, a name that `write_new` would."""
    refuse_inside_cube(out)
    if os.path.lexists(out):
        raise SweepError(f"{out}: already exists")
    if not out.absolute().parent.is_dir():
        raise SweepError(f"{out.parent}: no such folder")


def write_new(out: Path, content: bytes) -> None:
    """Write one file that must not exist yet."""
    require_new(out)
    with stage(out) as staging:
        staging.write(out, content)


def is_claimed(out: Path) -> bool:
    """Whether a run holds `out`. Needs no right to write there."""
    try:
        import fcntl

        with _hidden(out.resolve(), "lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (ImportError, OSError) as error:
        return isinstance(error, BlockingIOError)
    return False


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to replace or remove anything that is, or holds, an input, under whatever name or link."""
    # A release may be a hundred thousand files, and a fit of it writes a thousand: never pair them all.
    if not (existing := list(filter(Path.exists, outputs))):
        return
    sources = list(filter(Path.exists, inputs))
    ids = set(map(_file_id, sources))
    for path in existing:
        if _file_id(path) in ids:
            raise SweepError(f"{path}: this is one of the inputs; choose another name for the output")
        for source in map(Path.resolve, sources) if path.is_dir() else ():
            if source.is_relative_to(path.resolve()):
                raise SweepError(f"{path}: holds the input {source}; choose another name for the output")


def _file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def is_cube(folder: Path) -> bool:
    """Whether a folder holds a cube, or what is left of one."""
    return os.path.isdir(folder / "done") and os.path.isdir(folder / "w_mean")


def refuse_inside_cube(out: Path) -> None:
    """Refuse a place within a cube, where Zarr would take what is written for part of the cube."""
    for folder in filter(is_cube, out.resolve().parents):
        raise SweepError(f"{out}: lies inside the cube {folder}; write beside it instead")


def _hidden(out: Path, ending: str) -> Path:
    return out.with_name(f".{out.name}.{ending}")
