"""`sweep simulate` as a whole command: what a second core gains, and what fitting as it goes gains.

    python benchmarks/simulate_cores.py scaling [--count 4000000] [--fit] [--rounds N]
    python benchmarks/simulate_cores.py fit [--count 660000] [--release FOLDER]

Both run the ready WFD spec on PLAsTiCC's training set, which --shared holds with sncosmo's data. `scaling`
confines the command to one core and then to two, as `timing.scaling` explains. `fit` compares `sweep simulate
--fit` with `sweep simulate` and `sweep fit`, on two cores; FOLDER is the source of an earlier release, whose
two commands are timed too.
Times are by the clock, from the start of Python, with compiled kernels. Memory is the largest process's peak.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from timing import SCALING, machine, scaling

ROOT = Path(__file__).resolve().parents[1]
PAPER_WFD = 16_470_000
WARM_UP = 2000


@dataclass(frozen=True)
class Cost:
    """Seconds by the clock, seconds of CPU, and megabytes."""

    seconds: float
    cpu: float
    memory: float

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.cpu + other.cpu, max(self.memory, other.memory))

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s  {self.cpu:6.1f} s of CPU  {self.memory:5.0f} MB"


@dataclass(frozen=True)
class Commands:
    """The commands of the package in `source`, run in `folder` on these cores."""

    source: Path
    folder: Path
    cores: Sequence[int] = tuple(sorted(os.sched_getaffinity(0))[:2])

    def sweep(self, *words: object) -> Cost:
        """Run one command."""
        confined = "taskset", "--cpu-list", ",".join(map(str, self.cores))
        start = time.perf_counter()
        with tempfile.TemporaryFile("w+") as said:
            child = subprocess.Popen(
                [
                    *confined,
                    sys.executable,
                    "-m",
                    "sweep",
                    *map(str, words),
                    "--workers",
                    str(len(self.cores)),
                ],
                cwd=self.folder,
                env=os.environ | {"PYTHONPATH": str(self.source)},
                stdout=said,
                stderr=said,
            )
            _, status, used = os.wait4(child.pid, 0)
            if status:
                said.seek(0)
                sys.exit(said.read())
        return Cost(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)

    def simulate(self, count: int, *flags: str, out: str = "out") -> Cost:
        """Simulate afresh."""
        shutil.rmtree(self.folder / out, ignore_errors=True)
        return self.sweep("simulate", "wfd.toml", "--out", out, "--scale", count / PAPER_WFD, *flags)

    def simulate_then_fit(self, count: int) -> Cost:
        """The two commands."""
        files = "out/photometry.parquet", "--metadata", "out/metadata.parquet", "--out", "out/pool.parquet"
        return self.simulate(count) + self.sweep("fit", *files)


def second_core(folder: Path, count: int, flags: list[str], rounds: int) -> None:
    """Print the time on one core and on two."""

    def run(cores: list[int], tiny: bool) -> float:
        commands = Commands(ROOT, folder, cores)
        return commands.simulate(WARM_UP if tiny else count, *flags, out=f"out{cores[0]}").seconds

    print(f"{SCALING}\n{scaling(run, rounds)}")


def fitting(folder: Path, count: int, release: Path | None) -> None:
    """Print the cost of each route to a pool, and check that this release's two give the same one."""
    ours = Commands(ROOT, folder)
    ours.simulate(WARM_UP, "--fit")
    print(f"--fit, a quarter as many  {ours.simulate(count // 4, '--fit')}")
    at_once = ours.simulate(count, "--fit")
    print(f"--fit                     {at_once}")
    pool = pd.read_parquet(folder / "out/pool.parquet")
    cost = ours.simulate_then_fit(count)
    pd.testing.assert_frame_equal(pool, pd.read_parquet(folder / "out/pool.parquet"), check_exact=True)
    print(f"two commands              {cost}  {cost.seconds / at_once.seconds:.2f}x, and the same pool")
    if release:
        theirs = Commands(release.resolve(), folder)
        theirs.simulate_then_fit(WARM_UP)
        cost = theirs.simulate_then_fit(count)
        print(f"the earlier release's     {cost}  {cost.seconds / at_once.seconds:.2f}x")


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["scaling", "fit"])
    parser.add_argument("--count", type=int)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    options = parser.parse_args()
    data = options.shared.resolve() / "data"
    os.environ["SNCOSMO_DATA_DIR"] = str(data / "sncosmo")
    count = options.count or (4_000_000 if options.measure == "scaling" else 660_000)
    print(f"{machine()}; {count:,} WFD light curves")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # The earlier release may not know the survey's code, which changes no light curve.
        lines = (ROOT / "examples/simulate_bias_wfd.toml").read_text().splitlines(keepends=True)
        (folder / "wfd.toml").write_text("".join(line for line in lines if not line.startswith("idsurvey")))
        for file in data.glob("plasticc/plasticc_train_*.csv.gz"):
            (folder / file.name).symlink_to(file)
        if options.measure == "scaling":
            second_core(folder, count, ["--fit"] if options.fit else [], options.rounds)
        else:
            fitting(folder, count, options.release)


if __name__ == "__main__":
    main()
