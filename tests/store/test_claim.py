"""The lock, the atomic write and the identity check that every command shares."""

import subprocess
import sys

import pytest

from sweep import SweepError
from sweep.spec import Analysis
from sweep.store.claim import claim, is_claimed
from sweep.store.identity import as_stored, changes, flatten

KILLED = """
import os, pathlib, sys
from sweep.store.claim import claim
out = pathlib.Path(sys.argv[1])
with claim(out) as staging, staging.writing(out) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_the_next_run_clears_what_a_killed_one_left_and_nothing_else(tmp_path):
    (out := tmp_path / "out").write_text("old")
    subprocess.run([sys.executable, "-c", KILLED, out])
    assert out.read_text() == "old"
    assert len(list(tmp_path.glob(".out.staging/*/*"))) == 1
    (tmp_path / ".out.staging" / "mine").write_text("kept")
    with claim(out) as staging:
        staging.write(out, b"new")
    assert out.read_text() == "new"
    assert [path.name for path in tmp_path.glob(".out.staging/*")] == ["mine"]


def test_one_run_at_a_time_and_none_after_its_end(tmp_path):
    out = tmp_path / "out"
    with claim(out) as staging:
        assert is_claimed(out)
        with pytest.raises(SweepError, match="another run"), claim(out):
            pass
    assert not is_claimed(out)
    with pytest.raises(SweepError, match="has ended"):
        staging.write(out, b"late")


def test_an_input_is_never_replaced_or_removed(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (table := folder / "table").write_text("data")
    (other := folder / "other").write_text("ours")
    (link := tmp_path / "link").symlink_to(table)
    with claim(tmp_path / "out", [link]) as staging:
        with pytest.raises(SweepError, match="one of the inputs"):
            staging.write(table, b"")
        with pytest.raises(SweepError, match="one of the inputs"):
            staging.remove(other, table)
    with pytest.raises(SweepError, match="holds the input"), claim(folder, [link]):
        pass
    assert (table.read_text(), other.read_text()) == ("data", "ours")


def test_a_new_file_is_written_without_a_look_at_the_inputs(tmp_path):
    class Watched(type(tmp_path)):
        looks = 0

        def stat(self, **options):
            Watched.looks += 1
            return super().stat(**options)

    (table := Watched(tmp_path / "table")).write_text("data")
    pieces = [tmp_path / str(number) for number in range(50)]
    with claim(tmp_path / "out", [table]) as staging:
        for piece in pieces:
            staging.write(piece, b"")
        assert Watched.looks == 0
        staging.remove(*pieces)
    assert 0 < Watched.looks < 5


def test_a_setting_that_the_stored_identity_lacks_must_be_at_its_default():
    stored = as_stored(flatten(Analysis(), skip=["om_std"]))
    assert changes(stored, flatten(Analysis())) == ""
    assert changes(stored, flatten(Analysis(om_std=0.5))) == "om_std (from null to 0.5)"
    assert changes(stored | {"om_std": 0.5}, flatten(Analysis())) == "om_std (from 0.5 to 0.01)"
