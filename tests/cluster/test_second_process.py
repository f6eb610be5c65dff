"""The second process does its share, reports its errors, and never outlives its use."""

import os
import signal
import subprocess
import sys
import time

import pytest

from sweep.engine.second_process import aside, second_process
from sweep.errors import SweepError
from tests.cluster.tools import ROOT, alive, die, refuse, until


def test_calls_are_made_there_within_the_block_and_here_outside_it():
    with second_process(int, "spawn"):
        there = aside(os.getpid)()
        with pytest.raises(SweepError, match="no such band"):
            aside(refuse, "no such band")()
        aside(bytes, 5_000_000), aside(len, bytes(5_000_000))  # still in the pipes on leaving
    assert there != os.getpid() == aside(os.getpid)()
    assert not alive(there)


def test_without_one_a_call_is_made_once_and_only_if_its_result_is_wanted():
    calls = []
    result = aside(calls.append, "made")
    assert calls == []
    result(), result()
    assert calls == ["made"]


def test_its_death_is_an_error_for_the_user():
    with pytest.raises(SweepError, match="second process was killed"), second_process(int, "spawn"):
        aside(die)()


SCRIPT = """
import os, pathlib, signal, time
from sweep.engine.second_process import aside, second_process

def download():
    (partial := pathlib.Path("partial")).touch()
    try:
        print(os.getpid(), flush=True)
        while not os.path.exists("arrived"):
            time.sleep(0.01)
        partial.rename("whole")
    except BaseException:
        partial.unlink()
        raise

signal.signal(signal.SIGINT, signal.default_int_handler)
with second_process(int, "fork"):
    aside(download)()
"""


@pytest.mark.parametrize("end", ["Ctrl-C", "kill -9"])
def test_it_ends_with_its_parent_and_leaves_no_partial_download(tmp_path, monkeypatch, end):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "process_group": 0}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path, **options) as parent:
        child = int(parent.stdout.readline())
        if end == "Ctrl-C":
            os.killpg(parent.pid, signal.SIGINT)
        else:
            parent.kill()
            parent.wait()
            time.sleep(0.2)
            (tmp_path / "arrived").touch()
        until(lambda: not alive(child), "the second process to end")
    assert {path.name for path in tmp_path.iterdir()} == (set() if end == "Ctrl-C" else {"arrived", "whole"})
