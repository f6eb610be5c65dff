"""Read a cube so that no missing or damaged file passes for a result."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sweep.errors import SweepError
from sweep.kernels.result import NO_SAMPLE, NOT_CONVERGED, UNRESOLVED
from sweep.store import migrations
from sweep.store.chunks import PADDING, ArrayFiles, Index
from sweep.store.stored import MENDS, StoredCube

_READERS = 8  # threads; a parallel file system answers each request slowly, but many at once


class Chunk(NamedTuple):
    """A file's content, or None if it may be absent and is, and the values that it stands for."""

    content: bytes | None
    values: np.ndarray


class Inventory(NamedTuple):
    """The trials that are `done` and still whole, shape (*split axes, trials), and the files at fault."""

    done: np.ndarray
    faults: list[str]

    def names(self, cube: StoredCube) -> str:
        """The files at fault, in a few words."""
        others = f" and {len(self.faults) - 1:,} more" if len(self.faults) > 1 else ""
        return f"{cube.path / self.faults[0]}{others}"


def inventory(cube: StoredCube, *, thorough: bool) -> Inventory:
    """Find what a cube has lost, by listing its chunks or, if `thorough`, by reading every one."""
    record, faults = cube.arrays["done"], cube.lost_metadata()
    done = record.filled(record.sizes.values())
    for index in record.indices():
        try:
            done[record.region(index)] = read_values(cube, record, index)
        except SweepError:
            faults.append(record.key(index))
    counts = trials_per_block(done, cube.block)
    blocks = [tuple(block) for block in np.argwhere(counts).tolist()]

    def lost(array: ArrayFiles) -> list[Index]:
        if array.holds_results:
            expected = {cube.block_index(array, block): counts[block] for block in blocks}
        else:
            expected = dict.fromkeys(array.indices(), 0)
        folder = cube.path / array.name
        listed = () if thorough or not folder.is_dir() else os.listdir(folder)
        trusted = {f"{array.name}/{file}" for file in listed}
        doubtful = (index for index in expected if array.key(index) not in trusted)
        return [index for index in doubtful if not is_whole(cube, array, index, expected[index])]

    arrays = [array for array in cube.arrays.values() if array is not record]
    with ThreadPoolExecutor(_READERS if thorough else 1) as threads:
        for array, indices in zip(arrays, threads.map(lost, arrays), strict=True):
            faults += map(array.key, indices)
            for at in (cube.block_of(array, index) for index in indices if array.holds_results):
                done[at[:-1]][at[-1] * cube.block : (at[-1] + 1) * cube.block] = False
    return Inventory(done, faults)


def trials_per_block(done: np.ndarray, block: int) -> np.ndarray:
    """The finished trials of each block, which are its first; shape (*split axes, blocks)."""
    padded = np.pad(done, [(0, 0)] * (done.ndim - 1) + [(0, -done.shape[-1] % block)])
    return padded.reshape(*done.shape[:-1], padded.shape[-1] // block, block).sum(axis=-1)


def read_chunk(cube: StoredCube, array: ArrayFiles, index: Index, trials: int = 0) -> Chunk:
    """A chunk, once it is known to be whole and, for a result, to hold this many `trials`."""
    file = cube.path / array.key(index)
    try:
        content = file.read_bytes()
        values = array.decode(content)
    except (FileNotFoundError, NotADirectoryError):
        if _may_lack(cube, array, index, trials):
            return Chunk(None, array.filled(array.chunks))
        raise SweepError(f"{file}: missing; {MENDS}") from None
    except (ValueError, RuntimeError):
        raise SweepError(f"{file}: damaged; {MENDS}") from None
    if array.variable == "trial":
        numbers = range(cube.trials)[array.region(index)[0]]
        outdated = not np.array_equal(values[: len(numbers)], numbers)
    else:
        outdated = trials > 0 and _is_short(cube, array, index, values, trials)
    if outdated:
        raise SweepError(f"{file}: holds too few trials, as if copied during a run; {MENDS}")
    return Chunk(content, values)


def read_values(cube: StoredCube, array: ArrayFiles, index: Index, trials: int = 0) -> np.ndarray:
    """The values of `read_chunk`, as far as the array reaches."""
    ends = (n - part.start for n, part in zip(array.sizes.values(), array.region(index), strict=True))
    return read_chunk(cube, array, index, trials).values[tuple(map(slice, ends))]


def read_fixed(cube: StoredCube, name: str) -> np.ndarray:
    """The values of an array without a trial, by its path within the cube."""
    return read_array(cube, cube.arrays[name])


def read_array(cube: StoredCube, array: ArrayFiles, counts: np.ndarray | None = None) -> np.ndarray:
    """All of an array's values. For a result, `counts` are the `trials_per_block` that it must hold."""
    values = array.filled(array.sizes.values())
    for index in array.indices():
        trials = 0 if counts is None else counts[cube.block_of(array, index)]
        values[array.region(index)] = read_values(cube, array, index, trials)
    return values


def is_whole(cube: StoredCube, array: ArrayFiles, index: Index, trials: int = 0) -> bool:
    """Whether `read_chunk` would succeed."""
    try:
        read_chunk(cube, array, index, trials)
    except SweepError:
        return False
    return True


def _may_lack(cube: StoredCube, array: ArrayFiles, index: Index, trials: int) -> bool:
    """Whether a chunk may be all fill value, which format 1 did not write and xarray does not rewrite."""
    if not array.holds_results:
        only_zero = array.variable == "trial" and cube.version == 1 and cube.trials == 1
        return array.name == "done" or array.name in cube.record["blank"] or only_zero
    block = cube.block_of(array, index)
    if block[-1] * cube.block >= _computed_trials(cube, array):
        return True
    for family in migrations.NAN_TOGETHER if cube.version == 1 else ():
        if array.variable in family:
            files = (cube.path / cube.arrays[array.sibling(name)].key(index) for name in family)
            return not any(map(os.path.exists, files))
    return array.variable != "flags" and bool(_valueless(cube, array.sibling("flags"), block, trials).all())


def _is_short(cube: StoredCube, array: ArrayFiles, index: Index, values: np.ndarray, trials: int) -> bool:
    """Whether this is an earlier state of a block that has since been extended."""
    last = values.take([trials - 1], list(array.sizes).index("trial"))
    if values.dtype.kind != "f":
        return array.variable == "flags" and bool((last == array.metadata["fill_value"]).all())
    if cube.version > 1:
        return bool((last.view(np.uint8) == PADDING).all())
    # Format 1 padded with an ordinary NaN, so only the flags can tell whether these cells have a value.
    block = cube.block_of(array, index)
    return (
        bool(np.isnan(last).all())
        and block[-1] * cube.block + trials <= _computed_trials(cube, array)
        and not any(array.variable in family for family in migrations.NAN_TOGETHER)
        and not _valueless(cube, array.sibling("flags"), block, trials)[-1]
    )


def _computed_trials(cube: StoredCube, array: ArrayFiles) -> float:
    resampled = cube.version == 1 and array.variable.endswith("_resampled")
    return migrations.RESAMPLED_TRIALS if resampled else array.metadata["attributes"].get("trials", np.inf)


@lru_cache(maxsize=4096)
def _valueless(cube: StoredCube, name: str, block: Index, trials: int) -> np.ndarray:
    """For each trial of a block, whether the flags of all its cells say that they may be NaN."""
    flags = cube.arrays[name]
    try:
        states = flags.decode((cube.path / flags.key(cube.block_index(flags, block))).read_bytes())
    except (OSError, ValueError, RuntimeError):
        return np.zeros(trials, bool)
    mask = NO_SAMPLE if cube.version > 1 else NO_SAMPLE | NOT_CONVERGED | UNRESOLVED
    return (states.reshape(-1, cube.block)[:, :trials] & mask).all(axis=0)
