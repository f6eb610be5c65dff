"""Every command and public function, and how a sweep's cost grows with each of its sizes.

    python benchmarks/interfaces.py [commands] [functions] [sizes] [--cold] [--against FOLDER] [--large]

Wall times on all cores. --cold also times each command with no compiled kernels. FOLDER holds release 0.1.1,
which then does the same work, where it can. --large adds a pool of ten million rows. `sweep fit` and
`sweep simulate` need the data of training.py.
"""

import argparse
import itertools
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from timing import machine
from training import training_set

import sweep

ROOT = Path(__file__).resolve().parents[1]
NUMBERS = itertools.count()
#: Those that release 0.1.1 has too. It scored without and with the outlier cut, and had no {both}.
COMMANDS = (
    "--help",
    "init",
    "run --out {n}.zarr",
    "run --out {n}.1.zarr --trials 1 --pool mine=pool.parquet --anchor builtin",
    "status {n}.zarr",
    "report {n}.zarr --out {n}.report",
    "constrain 3000.csv --anchor builtin",
    "constrain 300000.csv --anchor builtin",
    "constrain 3000.csv --anchor builtin --sampler emcee",
    "score pool.parquet --anchor builtin --out {n}.scores.zarr {both}",
    "follow-up 3000.csv --anchor builtin --out {n}.csv",
    "fit photometry.csv.gz --metadata metadata.csv.gz --out {n}.parquet",
    "simulate {source}/examples/simulate_anchor.toml --out {n}.simulated",
)
CHOICES = ("--analysis clipped", "--analysis beams", "--analysis bbc", "--model lcdm", "--model w0wa")
NEW_COMMANDS = (
    *(f"run --out {{n}}.{number}x.zarr {choice}" for number, choice in enumerate(CHOICES)),
    *(f"constrain {rows}.csv --anchor builtin {choice}" for choice in CHOICES for rows in (3000, 300_000)),
    "score pool.parquet --anchor builtin --out {n}.three.zarr",
    *(
        f"{command} --anchor builtin --out {{n}}.{number}y.{ending} {choice}"
        for command, ending in (("score pool.parquet", "zarr"), ("follow-up 3000.csv", "csv"))
        for number, choice in enumerate(("--analysis bbc", "--model w0wa"))
    ),
)


def timed(function: Callable[..., object], *args: object, **keywords: object) -> float:
    """Wall seconds of one call."""
    start = time.perf_counter()
    function(*args, **keywords)
    return time.perf_counter() - start


def population(rows: int) -> pd.DataFrame:
    """A pool of any size: the built-in WFD one, resampled and slightly dimmed so that no row repeats."""
    rng = np.random.default_rng(rows)
    pool = sweep.read_pool("builtin:wfd").sample(rows, replace=True, random_state=rng, ignore_index=True)
    score = 1 / (1 + np.exp(np.where(pool["class"] == "Ia", -4, 2) + rng.normal(0, 2, rows)))
    return pool.assign(id=np.arange(rows), x0=pool["x0"] * rng.normal(1, 1e-3, rows), PROB_MOCK=score)


def commands(cold: bool, against: Path | None) -> None:
    """Each command in a new process."""
    for name, file in zip(("photometry", "metadata"), training_set(None), strict=True):
        Path(f"{name}.csv.gz").symlink_to(file)

    def cells(command: str, source: Path) -> str:
        both = "--analysis paper --analysis clipped" * (source == ROOT)

        def run(n: str, **env: str) -> float:
            name = n + "-old" * (source != ROOT)
            words = shlex.split(command.format(n=name, both=both, source=shlex.quote(str(source))))
            options = {"env": os.environ | env | {"PYTHONPATH": str(source)}, "capture_output": True}
            return timed(subprocess.run, [sys.executable, "-m", "sweep", *words], check=True, **options)

        warm = f"{min(run(n) for n in 'ab'):10.2f}"
        if cold and "300000" not in command:  # which compiles nothing that 3000 objects do not
            return f"{warm}{run('c', NUMBA_CACHE_DIR=str(Path(f'cache{next(NUMBERS)}').resolve())):10.1f}"
        return f"{warm:20}"

    print(f"\n{'Command':<76}  warm (s)  cold (s)" + "   and in 0.1.1" * bool(against))
    for command in *COMMANDS, *NEW_COMMANDS:
        sources = [ROOT, against] if against and command in COMMANDS else [ROOT]
        times = "".join(cells(command, source) for source in sources)
        print(f"sweep {command.format(n='x', both='', source='.'):<70}{times}", flush=True)


def functions() -> None:
    """The public functions, after a first call."""
    cube, small, large = sweep.run(sweep.Spec(), "a.zarr"), population(3000), population(300_000)
    scorer = sweep.Scorer(small, anchor="builtin", trials=1)
    cell = {"survey": "wfd", "contaminant": "II", "rate": 0.05, "sample_size": 3000}
    calls: dict[str, Callable[[], object]] = {
        "read_pool, 3,000 rows of CSV": lambda: sweep.read_pool("3000.csv"),
        "read_pool, 300,000 rows of CSV": lambda: sweep.read_pool("300000.csv"),
        "constrain, 3,000 objects": lambda: sweep.constrain(small, anchor="builtin"),
        "constrain, 300,000 objects": lambda: sweep.constrain(large, anchor="builtin"),
        "open_cube, the default cube": lambda: sweep.open_cube("a.zarr"),
        "hubble_diagram, from the million-object pool": lambda: sweep.hubble_diagram("a.zarr", **cell),
        "metrics.summary": lambda: sweep.metrics.summary(cube),
        "metrics.kld, computed": lambda: sweep.metrics.kld(cube).compute(),
        "Scorer call, 3,000 objects": lambda: scorer(small["PROB_MOCK"].to_numpy()),
    }
    print(f"\n{'Function':<48}  warm (ms)")
    for name, call in calls.items():
        print(f"{name:<48}{1e3 * min(timed(call) for _ in range(3)):11.2f}")


def sweep_of(pool: pd.DataFrame | str, size: int, trials: int) -> None:
    """Print the time of one whole `sweep.run`."""
    surveys = {"wfd": {"pool": pool, "anchor": "builtin"}}
    spec = sweep.Spec(surveys=surveys, sample_sizes=[size], trials=trials, contaminants=["II"])
    out = f"{next(NUMBERS)}.zarr"
    seconds = timed(sweep.run, spec, out)
    cube = sweep.open_cube(out)
    cells = int(cube["w_mean"].count() + cube["baselines"]["w_mean"].count())
    rows = "built in" if isinstance(pool, str) else f"{len(pool):,}"
    print(f"{rows:>12}{size:>10,}{trials:>10,}{cells:>11,}{seconds:>10.2f}{1e6 * seconds / cells:>14,.1f}")


def sizes(large: bool) -> None:
    """One size at a time."""
    header = f"\n{'pool':>12}{'sample':>10}{'trials':>10}{'cells':>11}{'seconds':>10}{'us per cell':>14}"
    print(header)
    for size, trials in (100, 20_000), (3000, 20_000), (30_000, 2000), (300_000, 400):
        sweep_of("builtin", size, trials)
    print(header)
    pool = population(30_000)
    for trials in 1, 100, 10_000, 100_000:
        sweep_of(pool, 3000, trials)
    print(header)
    for rows in [1000, 100_000, 1_000_000, *[10_000_000] * large]:
        sweep_of(population(rows), 500, 1000)


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["commands", "functions", "sizes"])
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--against", type=lambda path: Path(path).resolve())
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        population(10_000).to_parquet("pool.parquet")
        for rows in 3000, 300_000:
            population(rows).to_csv(f"{rows}.csv", index=False)
        if "commands" in options.tables:
            commands(options.cold, options.against)
        if "functions" in options.tables:
            functions()
        if "sizes" in options.tables:
            sizes(options.large)


if __name__ == "__main__":
    main()
