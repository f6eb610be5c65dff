"""Time `sweep report` beside the sweep that it reports, and show that its memory stays flat.

    python benchmarks/report.py [SPEC.toml]

Without a spec the pools are the built-in ones. Both commands run as a user would run them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the command's own process


def command(*args: object) -> Cost:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "sweep", *map(str, args)], stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read().decode())
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def main() -> None:
    runs = {
        "compiling": ["--trials", 1, "--sample-size", 1500],
        "default: 100 trials, 3 sizes": [],
        "1,000 trials, N = 3000": ["--trials", 1000, "--sample-size", 3000],
        "10,000 trials, N = 3000": ["--trials", 10_000, "--sample-size", 3000],
    }
    print(
        f"{'':30}{'sweep (s)':>10}{'report (s)':>12}{'ratio':>8}{'curves (MB)':>13}{'report peak (MB)':>18}"
    )
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, flags) in enumerate(runs.items()):
            cube = Path(folder, f"{number}.zarr")
            run = command("run", *sys.argv[1:], "--out", cube, *flags)
            report = command("report", cube, "--out", Path(folder, "report"))
            curves = sum(file.stat().st_size for file in cube.glob("**/log_posterior/c*")) / 1e6
            if number:
                print(
                    f"{name:30}{run.seconds:10.1f}{report.seconds:12.1f}{report.seconds / run.seconds:8.2f}"
                    f"{curves:13.0f}{report.megabytes:18.0f}"
                )


if __name__ == "__main__":
    main()
