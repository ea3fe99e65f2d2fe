"""Corrupt tables, configurations and models give a result or an InputError, and never crash.

Each runs a few hundred seeded cases. Set JUDDER_FUZZ_CASES for a longer run.
"""

import json
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

import judder
from judder.io.models.archive import check_digest, read_archive, write_archive
from judder.io.time.ordering import FileRecord, build_timeline

ROOT = Path(__file__).parents[1]
CASE_COUNT = int(os.environ.get("JUDDER_FUZZ_CASES", 400))
FRAGMENTS = [
    *(bytes([byte]) for byte in b"\0\n\r,;\t \"'#.-:"),
    *b"|\n\n|0|-1|1e999|1e-320|nan|inf|true|[]|{}|[[|=|time|rpm|(ms)|fs = 0 Hz".split(b"|"),
    *(b"9" * 30, b"\xff\xfe", b"\xef\xbb\xbf", b"\xe9", "٣²".encode(), b"Sample rate: 1e308"),
    *(b"31.02.2024", b"0000-00-00", b"25:61:61", b"2024-01-05T00:00:00+99:00"),
]
UNUSUAL_VALUES = [
    None,
    True,
    -1,
    0,
    2**70,
    0.5,
    1e308,
    float("nan"),
    "",
    "x",
    [],
    [[]],
    {},
    {"a": 1},
]


def mutate_bytes(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        # A parser detects the layout from the first lines, so mutations favor them.
        tokens = list(re.finditer(rb"[\w.+-]+|\W", content[: rng.choice([200, 2000, 10**6])]))
        start, end = rng.choice(tokens).span() if tokens else (0, 0)
        lines = content.splitlines(True) or [b""]
        content = rng.choice(
            [
                *[content[:start] + rng.choice(FRAGMENTS) + content[end:]] * 3,
                content[:start] + rng.choice(FRAGMENTS) + content[start:],
                content[:start] + rng.choice(lines) + content[end:],
                content.replace(content[start:end], rng.choice(FRAGMENTS)),
                content[:start],
                content[end:],
                b"".join(line for line in lines if rng.random() < 0.9),
            ]
        )
    return content


def assert_no_unexpected_error(run_case, *regression_seeds):
    accepted_count = 0
    for seed in *range(CASE_COUNT), *regression_seeds:
        try:
            run_case(random.Random(seed))
            accepted_count += 1
        except judder.InputError:
            pass
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < accepted_count < CASE_COUNT


def create_tables():
    rows = list(enumerate(np.random.default_rng(0).normal(size=60).round(3)))
    layouts = {
        "time (s),x (g),rpm\n": "{t:.3f},{x},1500\n",
        "Logger 7\nSample rate: 1000 Hz\nDate: 05.01.2024 10:00\n\nIndex;x\n;m/s²\n": "{n};{x}\n",
        '"stamp"\t"a"\r\n': "2024-01-05 10:00:{t:06.3f}\t{x}\r\n",
        "date,time,ms,x\n": "2024/01/05,10:00:00,{n},{x}\n",
        "Data in G-s\nt (s) a t (s) a\n--- --- --- ---\n": "{t:.3f} {x} 0.{m:03} 5.9-5\n",
        "# fs = 1000\n": "  {x}   {x}\n",
    }
    generated = [
        (header + "".join(row.format(n=n, m=n + 60, t=n / 1000, x=x) for n, x in rows)).encode()
        for header, row in layouts.items()
    ]
    field_files = Path(os.environ.get("JUDDER_DATA", "none")).glob("field-files/*.[ct][sx][vt]")
    return generated + [path.read_bytes()[:6000] for path in sorted(field_files)]


def test_read_handles_corrupt_tables(tmp_path):
    path = tmp_path / "table.csv"
    originals = create_tables()

    def run_case(rng):
        path.write_bytes(mutate_bytes(rng.choice(originals), rng))
        json.dumps(judder.describe_file(path).as_dict(), allow_nan=False)
        assert 0 < judder.read(path, fs=rng.choice([None, None, 1000])).fs < np.inf

    assert_no_unexpected_error(run_case)


def test_read_handles_corrupt_json(tmp_path):
    path = tmp_path / "message.json"
    x = np.random.default_rng(0).normal(size=20).round(3).tolist()
    originals = [
        [{"ts": "2025-03-14T09:10:11Z", "meta": {"dt": 0.001, "unit": "g"}, "x": x, "y": x}],
        [{"fs": 1000, "columns": ["x", "y"], "data": [[value, value] for value in x]}],
        [{"t": n / 1000, "acc": {"x": value}, "sensor": "a"} for n, value in enumerate(x)],
        [{"ts": 1741943411000 + 20 * n, "fs": 1000, "samples": x} for n in range(3)],
    ]

    def run_case(rng):
        documents = rng.choice(originals)
        if rng.random() < 0.5:
            path.write_bytes(mutate_bytes("\n".join(map(json.dumps, documents)).encode(), rng))
        else:
            path.write_text(json.dumps(mutate_tree(mutate_tree(documents, rng), rng)))
        json.dumps(judder.describe_file(path).as_dict(), allow_nan=False)
        assert 0 < judder.read(path, fs=rng.choice([None, None, 1000])).fs < np.inf

    assert_no_unexpected_error(run_case)


def test_machine_handles_corrupt_configurations(tmp_path):
    (original,) = re.findall(rb"```toml\n(.*?)```", (ROOT / "docs/machines.md").read_bytes(), re.S)
    other = original.replace(b"1480", b"[600, 1500]").replace(b"teeth = [23, 41]", b"ratio = 0.6")
    other += (
        b'scale = 2\nfiles = "a/*.wav"\nbaseline = 9\n[bearings.b]\nshaft = "pump"\nlimit = 1\n'
    )
    other += b"orders = { bpfi = 5.4152, bpfo = 3.5848, bsf = 2.3567, ftf = 0.3983 }\n"

    def run_case(rng):
        (tmp_path / "a.toml").write_bytes(mutate_bytes(rng.choice([original, other]), rng))
        machine = judder.Machine.from_toml(tmp_path / "a.toml")
        json.dumps(machine.as_dict(), allow_nan=False)
        assert all(0 < rate.frequency < np.inf for rate in machine.rates())

    assert_no_unexpected_error(run_case)


def test_build_timeline_handles_corrupt_file_names():
    templates = (
        "2024-01-0{}_10.30.wav",
        "0{}.01.2024 7.15 PM.csv",
        "p_0{}-Jan-24.wav",
        "2024010{}T1030",
    )

    def run_case(rng):
        template = rng.choice(templates)
        names = [mutate_bytes(template.format(day).encode(), rng) for day in (1, 2)]
        names = [
            *map(os.fsdecode, names),
            *map(template.format, (3, 4)),
            *rng.choice([[], ["01.05.2024 7.15 PM.csv"]]),
        ]
        entries = build_timeline(
            [FileRecord(name, "2024-02-01T00:00:00", None, 1, 0) for name in names]
        )
        assert sorted(entry.record_index for entry in entries) == list(range(len(names)))

    assert_no_unexpected_error(run_case)


def mutate_tree(tree, rng):
    """Return a copy of ``tree`` with one value changed or deleted."""
    if isinstance(tree, dict | list) and tree and rng.random() < 0.95:
        copy = tree.copy()
        key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
        if rng.random() < 0.05:
            del copy[key]
        else:
            copy[key] = mutate_tree(tree[key], rng)
        return copy
    if isinstance(tree, np.ndarray) and tree.ndim and rng.random() < 0.9:
        changes = [
            tree[:0],
            tree[1:],
            tree.T,
            tree[None],
            tree * 0,
            tree * np.nan,
            tree > 0,
            tree + 1e9,
        ]
        return rng.choice([*changes, np.tile(tree, 2), np.ones_like(tree, int)])
    return rng.choice(UNUSUAL_VALUES)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_load_handles_corrupt_models(tmp_path):
    path = tmp_path / "model"
    originals = []
    for model_path in sorted((ROOT / "tests/models").glob("*/*.judder")):
        with model_path.open("rb") as file:
            metadata, arrays = read_archive(file)
        originals.append((model_path, metadata["format"], check_digest(metadata, arrays)))
    probe = np.load(ROOT / "tests/models/format-1/probe.npy")

    def run_case(rng):
        original, format_number, tree = rng.choice(originals)
        if rng.random() < 0.2:
            path.write_bytes(mutate_bytes(original.read_bytes(), rng))
        else:
            # The digest is valid, so that the later checks run.
            with path.open("wb") as file:
                write_archive(file, format_number, mutate_tree(tree, rng))
        model = judder.load(path)
        if isinstance(model, judder.HealthMonitor):
            model.push(probe.ravel())
        else:
            model.diagnose(probe, 6500, judder.datasets.SKF_6205)

    assert_no_unexpected_error(run_case, 1449, 4738)
