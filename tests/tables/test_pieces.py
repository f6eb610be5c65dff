"""A table's pieces hold its rows, once each and in order, and place a fault where the whole table does."""

import gzip
import pickle

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep import SweepError
from sweep.tables import open_table, typed


def read(pieces):
    return [x for piece in pieces for x in pickle.loads(pickle.dumps(piece)).read(["x"], ["name"])["x"]]


@given(
    count=st.integers(2, 60),
    rows=st.integers(1, 9),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n# é\n"]),
    ending=st.booleans(),
    zipped=st.booleans(),
)
def test_text(tmp_path_factory, count, rows, newline, ending, zipped):
    path = tmp_path_factory.getbasetemp() / "pieces.csv"
    text = (
        newline.join(["\ufeffA títle", "name,x", *(f"n{n},{n}.5" for n in range(count))]) + newline * ending
    )
    path.write_bytes((gzip.compress if zipped else bytes)(text.encode()))
    assert read(open_table(path).pieces(rows)) == [n + 0.5 for n in range(count)]
    path.write_bytes((gzip.compress if zipped else bytes)(text.replace(f",{count - 1}.5", ",1.5x").encode()))
    with pytest.raises(SweepError) as whole:
        read([open_table(path)])
    with pytest.raises(SweepError) as cut:
        read(open_table(path).pieces(rows))
    assert str(cut.value) == str(whole.value)


@pytest.mark.parametrize("kind", ["frame", "row groups", "one large group"])
def test_typed_tables(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(typed, "_LARGEST_GROUP", 20)
    monkeypatch.setattr(typed, "_BATCH_ROWS", 8)
    frame = pd.DataFrame({"name": "a", "x": [*map(str, range(29)), "many"]})
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=4 if kind == "row groups" else 30)
    *pieces, last = open_table(frame if kind == "frame" else tmp_path / "t.parquet").pieces(8)
    assert read(pieces) == list(range(24))
    with pytest.raises(SweepError, match="row 30: x is 'many'"):
        read([last])


@given(count=st.integers(1, 60), group=st.integers(1, 60), rows=st.integers(1, 20), batch=st.integers(1, 20))
def test_a_large_row_group_is_shared_between_pieces(tmp_path_factory, count, group, rows, batch):
    path = tmp_path_factory.getbasetemp() / "groups.parquet"
    pd.DataFrame({"name": "a", "x": [*map(str, range(count)), "many"]}).to_parquet(path, row_group_size=group)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typed, "_BATCH_ROWS", batch)
        *pieces, last = open_table(path).pieces(rows)
        assert read(pieces) == list(range(count + 1 - last._rows))
        assert last._rows < max(2 * rows + 1, (rows + group) / 4 + 1)
        with pytest.raises(SweepError, match=f"row {count + 1}: x is 'many'"):
            read([last])
