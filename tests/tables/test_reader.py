import gzip
import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep.errors import SweepError
from sweep.tables import open_table, table, text

CSV = "CID,z,x0\n2004ef,0.5,1.25e-05\n007,0.25,-9\n12,1.125,3\n"
SPACED = CSV.replace(",", " ")
FITRES = "VARNAMES: CID z x0\n" + "".join(f"SN: {row}\n" for row in SPACED.splitlines()[1:])
EXPECTED = {"z": [0.5, 0.25, 1.125], "x0": [1.25e-5, -9, 3], "CID": ["2004ef", "007", "12"]}


def each_line(source, change):
    return "".join(change(line) + "\n" for line in source.splitlines())


DIALECTS = {
    "csv": CSV,
    "spaces": SPACED,
    "fitres": FITRES,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_line(CSV, lambda s: '"' + s.replace(",", '","').replace(".", ",") + '"'),
    "decimal commas but for exponents": CSV.replace(",", ";").replace(".", ",").replace("1,25e", "1.25e"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "no last newline": FITRES.rstrip(),
    "padded": each_line(CSV, lambda s: " " + s.replace(",", " , ") + " "),
    "quoted after a space": CSV.replace("2004ef", ' "2004ef"'),
    "aligned": each_line(FITRES, lambda s: "   " + s.replace(" ", " \t  ") + "  "),
    "aligned with tabs": SPACED.replace(" ", "\t").replace("007\t", "007\t\t"),
    "empty rows": ",,\n\n" + CSV.replace("\n", "\n,,\n \n"),
    "title": "Fits of run 3, version 2.1\n\n" + CSV,
    "padded title": "Fits,,\n" + CSV,
    "title as wide as the table": "My three fits\n" + SPACED,
    "excel hint": "sep=;\n" + CSV.replace(",", ";"),
    "comments": '# a 5" aperture\n\n' + FITRES.replace("\n", "\n#\n  # note\n\n"),
    "comments after rows": each_line(FITRES, lambda s: s + " # checked"),
    "commented header": "# saved by NumPy\n# " + SPACED,
    "documentation": "DOCUMENTATION:\n  NOTES: |\n    VARNAMES: a b\nDOCUMENTATION_END:\n" + FITRES,
    "nvar": "NVAR: 3\n" + FITRES,
    "other row keys": FITRES.replace("SN:", "ROW:", 1).replace("SN:", "GAL:", 1),
    "fitres with commas": FITRES.replace(" ", ","),
    "pandas index": each_line(FITRES.replace(" ", ","), lambda s: ("," if "VAR" in s else "7,") + s),
    "unnamed header": FITRES.replace("x0\n", 'x0 "Unnamed: 60"\n'),
    "trailing commas": each_line(CSV, lambda s: s + ","),
    "trailing commas in rows": each_line(CSV, lambda s: s if "CID" in s else s + ","),
    "joined files": FITRES.replace("SN: 12", "# second\nNVAR: 3\nVARNAMES:  CID z x0\nSN: 12"),
    "ids as floats": CSV.replace("12,", "12.0,"),
    "signs": CSV.replace("-9", "\N{MINUS SIGN}9").replace(",3", ",+3"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="fits.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def read(source):
    return open_table(source).read(numbers=["z", "x0"], text=["CID"])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_table(saved, dialect, zipped):
    content = DIALECTS[dialect].encode()
    assert read(saved(gzip.compress(content) if zipped else content)).to_dict("list") == EXPECTED


@pytest.mark.parametrize("form", ["frame", "indexed", "categories", "text", "arrow", "parquet", "zipped"])
def test_typed_tables(saved, form):
    frame = pd.DataFrame(EXPECTED)
    source = {
        "frame": frame,
        "indexed": frame.set_index("CID"),
        "categories": frame.astype("category"),
        "text": frame.astype(str),
        "arrow": pa.table(EXPECTED),
        "parquet": saved(frame.to_parquet(), "a"),
        "zipped": saved(gzip.compress(frame.to_parquet()), "b"),
    }[form]
    result = read(source)
    assert result.to_dict("list") == EXPECTED
    result.loc[0, "z"] = 9.0
    assert frame.loc[0, "z"] == 0.5


def test_ids_keep_their_digits():
    frame = pd.DataFrame({"a": [1e14, np.nan], "b": [2**62 + 1, 1], "c": ["x", 5]})
    assert open_table(frame).read(text="abc").to_dict("list") == {
        "a": ["100000000000000", ""],
        "b": [str(2**62 + 1), "1"],
        "c": ["x", "5"],
    }


@pytest.mark.parametrize("header", ["object_id,6,90", ",6,90", "Scores,,\nobject_id,6,90"])
def test_class_codes_as_column_names(saved, header):
    opened = open_table(saved(header + "\nplasticc_01,0.25,0.75\nplasticc_02,1,0\n"))
    assert opened.read(numbers=["90"])["90"].tolist() == [0.75, 0]


def test_a_table_of_words_keeps_its_first_row(saved):
    opened = open_table(saved("name,class\nabc,Ia\ndef,II\nghi,Ia\n"))
    assert opened.read(text=["name"])["name"].tolist() == ["abc", "def", "ghi"]


def test_blanks_become_nan(saved):
    blanks = ["", "NaN", "NULL", " VOID ", "n/a", "#N/A"]
    frame = open_table(saved("z,CID\n0.5,a\n" + "".join(f"{b},a\n" for b in blanks))).read(numbers=["z"])
    assert frame["z"].isna().tolist() == [False] + [True] * len(blanks)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FITRES + "\n# note\nSN: 5 0.1\n", "line 7: the row is too short: it has 2 values.* 3 columns"),
        (CSV + "5,0,1,2\n", "line 5: the row is too long"),
        (DIALECTS["trailing commas in rows"] + "5,0,1,2\n", "line 5: the row is too long"),
        (CSV.replace("x0", "x0,c"), "line 2: the row is too short"),
        ("title\n" + CSV.replace("0.25", "high"), "line 4: z is 'high', which is not a number"),
        (CSV.replace("007", '"007').replace("12,", '12",'), "line 3: a quote is not closed"),
        (FITRES + "VARNAMES: CID z x0 c\n", "line 5: a second header"),
        (FITRES + "VARNAMES: CID x0 z\n", "line 5: z is 'x0'"),
        ("SN: 1 0.5 0.5\n" + FITRES, "line 1: a row of values with no header"),
        (CSV.partition("\n")[2], "no header"),
        ("CID;z;x0\n1;1,250;3\n", "line 2: z is '1,250'"),
        (DIALECTS["decimal commas"] + "5;1.250;3\n", "line 5: z is '1.250'.*decimal commas"),
        ("CID,z,z,x0\n1,0.5,0.6,1\n", "more than one column is called z"),
        ("# no survivors\n", "empty"),
        ("", "empty"),
        ("x" * (text.MAX_LINE + 1), "characters long"),
        (CSV.replace("007", "é").encode("latin-1"), "line 3: not UTF-8"),
        (CSV.encode("utf-16"), "UTF-16"),
        (gzip.compress(CSV.encode())[:-12], "cut short"),
        (pd.DataFrame(EXPECTED).to_parquet()[:-30], "cut short"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(saved, content, message):
    with pytest.raises(SweepError, match=rf"fits\.txt.*{message}") as caught:
        read(saved(content))
    assert "\n" not in str(caught.value)


def test_a_pickle_is_never_loaded(saved, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(SweepError, match=r"pickle.*CSV"):
        open_table(saved(pickle.dumps(Marker())))
    assert not (tmp_path / "ran").exists()


def test_sources_that_are_no_file(tmp_path):
    for source, message in [(tmp_path / "absent", "No such file"), (tmp_path, "folder"), (3, "file name")]:
        with pytest.raises(SweepError, match=message):
            open_table(source)


def test_text_in_a_frame_names_the_row():
    with pytest.raises(SweepError, match="row 2: z is 'high'"):
        open_table(pd.DataFrame({"z": [0.1, "high"]})).read(numbers=["z"])


def test_stray_bytes_in_unread_places_do_no_harm(saved):
    content = "# Sánchez\n" + each_line(CSV, lambda line: line + ",é")
    assert read(saved(content.encode("latin-1"))).to_dict("list") == EXPECTED


def test_finding_columns():
    opened = open_table(pd.DataFrame(columns=["zcmb", " ZHD ", "c", "C", "Mu", "mU"]))
    assert opened.find("SIM_ZCMB", "zHD", "zCMB") == "ZHD"
    assert opened.find("C") == "C"
    assert opened.find("x1") is None
    with pytest.raises(SweepError, match="Mu and mU"):
        opened.find("MU")
    with pytest.raises(SweepError, match=r"stretch.*x1, s"):
        opened.require("the stretch", "x1", "s")


def test_batches_and_lines_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 100)
    opened = open_table(saved("VARNAMES: n\n" + "".join(f"SN: {n}\n#\n" for n in range(200))))
    batches = list(opened.batches(numbers=["n"]))
    assert max(map(len, batches)) < 20
    assert pd.concat(batches)["n"].to_dict() == {n: n for n in range(200)}
    assert opened.where(150).endswith("line 302")
    *full, last = larger = list(opened.batches(numbers=["n"], at_least=60))
    assert all(60 <= len(batch) < 80 for batch in full)
    assert 0 < len(last) < 60
    pd.testing.assert_frame_equal(pd.concat(larger), pd.concat(batches))


def test_too_many_rows_are_refused_from_the_first_block(saved, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 50_000)
    monkeypatch.setattr(text, "_BLOCK", 1 << 16)
    path = saved("a,b\n" + "1,2\n" * 45_000 + "reached\n" + "1,2\n" * 300_000)
    with pytest.raises(SweepError, match="over 50,000 rows"):
        open_table(path).read(numbers=["a"])


@given(
    rows=st.lists(st.tuples(st.floats(allow_nan=False), st.floats(allow_nan=False)), min_size=1, max_size=20),
    delimiter=st.sampled_from([",", ";", "\t", " ", "   ", " , "]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n", "\n# note\n"]),
)
def test_any_number_survives_exactly(tmp_path_factory, rows, delimiter, ending):
    path = tmp_path_factory.mktemp("numbers") / "table"
    lines = [("a", "b"), *(map(repr, row) for row in rows)]
    path.write_bytes("".join(delimiter.join(line) + ending for line in lines).encode())
    assert open_table(path).read(numbers="ab").to_numpy().tolist() == [list(row) for row in rows]


def test_real_tables_agree_with_pandas(shared):
    paths = [
        path
        for path in (*(shared / "data").rglob("*.gz"), *(shared / "reference").rglob("*.csv*"))
        if any(kind in path.name.lower() for kind in (".csv", ".fitres", ".dat"))
    ]
    assert len(paths) > 60
    for path in paths:
        opened = open_table(path)
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as stream:
            header = next(line for line in stream if line.strip() and not line.startswith("#"))
        spaced = "," not in header
        theirs = pd.read_csv(path, sep=r"\s+" if spaced else ",", comment="#" if spaced else None)
        theirs = theirs.select_dtypes("number").drop(columns="Unnamed: 60", errors="ignore")
        np.testing.assert_allclose(opened.read(numbers=theirs.columns), theirs, rtol=1e-10, err_msg=str(path))


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#N/A"])
@pytest.mark.parametrize("dialect", ["csv", "spaces", "fitres", "tabs", "padded", "quoted decimal commas"])
@pytest.mark.parametrize("row", [0, 2])
def test_a_failed_formula_is_no_comment(saved, error, dialect, row):
    content = re.sub(rf"\b{EXPECTED['CID'][row]}(?=[^\d.])", error, DIALECTS[dialect], count=1)
    ids = ["" if n == row else name for n, name in enumerate(EXPECTED["CID"])]
    assert read(saved(content)).to_dict("list") == EXPECTED | {"CID": ids}


@pytest.mark.parametrize("delimiter", [",", " "])
def test_a_failed_formula_is_no_number(saved, delimiter):
    with pytest.raises(SweepError, match="line 3: z is '#DIV/0!'"):
        read(saved("z,x0,CID\n0.5,1,a\n#DIV/0!,1,b\n#NOTE! a comment\n".replace(",", delimiter)))


@pytest.mark.parametrize("title", ["", "My labels\n"])
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize("first", ["11", "2004ef"])
def test_labels_with_spaces_are_not_taken_for_the_header(saved, title, delimiter, first):
    content = f"id,class\n{first},SN Ia\n12,SN II\n13,Ibc\n14,SN Ia\n".replace(",", delimiter)
    assert open_table(saved(title + content)).read(text=["id", "class"]).to_dict("list") == {
        "id": [first, "12", "13", "14"],
        "class": ["SN Ia", "SN II", "Ibc", "SN Ia"],
    }
