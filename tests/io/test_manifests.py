import pandas as pd
import pytest

from judder.io.manifests import read_manifest
from tests.io.assertions import assert_read_error

EXPECTED = [("a.wav", "内圈 défaut", 12_000, "DE"), ("b.wav", "正常", None, None)]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "runs").mkdir()
    for name in "ab":
        (tmp_path / f"runs/{name}.wav").touch()

    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return [
            (entry.path.name, entry.label, entry.fs, entry.channel)
            for entry in read_manifest(tmp_path / "manifest.csv")
        ]

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "file,label,fs,channel\nruns/a.wav,内圈 défaut,12000,DE\nruns/b.wav,正常,,\n",
        " FILE , Label , Fs (Hz) , CHANNEL \r\n\r\n"
        " runs/a.wav , 内圈  défaut , 12 000 , DE \r\n,,,\r\nruns/b.wav,正常",
        "Pump 7 recordings\n\nlabel;file;fs;channel;notes\n"
        "内圈 défaut;runs\\a.wav;12000,0;DE;x, y\n正常;./runs/b.wav;n/a;;\n",
        "file\tlabel\tsample rate\tchannel\n"
        '"runs/a.wav"\t"内圈 défaut"\t12 kHz\tDE\n# later\nruns/b.wav\t正常\n',
    ],
)
def test_read_manifest_accepts_layout_variants(read, text, encoding):
    assert read(text, encoding) == EXPECTED


def test_read_manifest_accepts_workbook(read, tmp_path):
    pd.DataFrame({"File": ["runs/a.wav"], "Label": [7], "fs": [12_000]}).to_excel(
        tmp_path / "m.xlsx"
    )
    (entry,) = read_manifest(tmp_path / "m.xlsx")
    assert (entry.label, entry.fs) == ("7", 12_000)


def test_read_manifest_keeps_labels_as_text_and_merges_case(read):
    entries = read(
        "file,label\nruns/a.wav,NA\nruns/a.wav,007\nruns/a.wav,Inner\nruns/b.wav,inner \n"
    )
    assert [entry[1] for entry in entries] == ["NA", "007", "Inner", "Inner"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,fault\nruns/a.wav,x", "headers 'file' and 'label'"),
        ("file,label\n", "no recordings"),
        ("file,label\nruns/a.wav,x\nruns/c.wav,y", "line 3: there is no file"),
        ("file,label\nruns/a.wav,", "line 2: the label is missing"),
        ("file,label\nruns/a.wav,inner, severe", "line 2: the row has more cells"),
        ("file;label;fs\nruns/a.wav;x;12.000", "thousands separator"),
        ("file,label,fs\nruns/a.wav,x,fast", "fs must be a positive number"),
        ("file,label,Label\nruns/a.wav,x,y", "2 'label' columns"),
        ("file,label\nruns/a.wav,défaut", "line 2 is not UTF-8"),
    ],
)
def test_read_manifest_reports_cause_of_error(read, text, expected_message):
    code = "not_found" if "runs/c.wav" in text else "invalid_manifest"
    with assert_read_error(code, expected_message):
        read(text, "cp1252")


@pytest.mark.parametrize("header", ["groups", "Groups", " GROUP "])
def test_read_manifest_accepts_plural_header(read, tmp_path, header):
    read(f"file,label,{header}\nruns/a.wav,x,Pump")
    assert read_manifest(tmp_path / "manifest.csv")[0].group == "pump"


@pytest.mark.parametrize(
    ("header", "expected_column"),
    [
        ("gruop", "group"),
        ("grup", "group"),
        ("group_id", "group"),
        ("GroupName", "group"),
        ("chanel", "channel"),
        ("shaft rpm", "rpm"),
        ("sample rat", "fs"),
    ],
)
def test_read_manifest_rejects_misspelled_header(read, header, expected_column):
    with assert_read_error("invalid_manifest", f"{header!r} resembles {expected_column!r}"):
        read(f"file,label,{header}\nruns/a.wav,x,1")


def test_read_manifest_ignores_unrelated_columns(read):
    headers = "file,label,notes,date,load,operator,file size,label source,size_in,load_hp,fault"
    assert read(f"{headers}\nruns/a.wav,x") == [("a.wav", "x", None, None)]
