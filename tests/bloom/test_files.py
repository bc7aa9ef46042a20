import doctest
import hashlib
import json
import os
import struct
from pathlib import Path

import pytest

from qda_crawler.bloom import (
    HSDBF,
    BloomFilter,
    CountingFilter,
    FormatError,
    GrowingFilter,
    MultiDimensionalFilter,
    load,
    save,
)
from tests.bloom.test_filters import filled, urls


def file_bytes(header, vectors, version=1):
    text = json.dumps(header).encode()
    body = b"HSDBF-ME" + struct.pack("<HI", version, len(text)) + text + vectors
    return body + hashlib.sha256(body).digest()


def part(m=16, count=2):
    return {"shape": {"m": m, "k": 4, "d": 2, "L": 2, "seed": 0}, "count": count}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seen.bloom"


@pytest.mark.parametrize(
    "make",
    [
        lambda: BloomFilter(4001, 3, seed=5),
        lambda: MultiDimensionalFilter(4001, 3, d=3),
        lambda: HSDBF(4001, 5, L=3),
        lambda: CountingFilter(4001, 4),
        lambda: GrowingFilter(20, 0.01),
    ],
)
def test_a_loaded_filter_behaves_like_the_saved_one(make, path):
    original = filled(make(), urls(0, 300))
    save(original, path)
    loaded = load(str(path))
    assert type(loaded) is type(original)
    assert all(url in loaded for url in urls(0, 300))
    assert [loaded.add(url) for url in urls(0, 2000)] == [original.add(url) for url in urls(0, 2000)]
    assert (len(loaded), loaded.nbytes, loaded.fill) == (len(original), original.nbytes, original.fill)


def test_format_1_and_its_hashes_never_change(path):
    save(filled(HSDBF(16, 4), ["https://example.org/a?page=1", "b"]), path)
    assert path.read_bytes() == file_bytes({"kind": "hsdbf", "parts": [part()]}, bytes.fromhex("8600c08006422820"))


def test_every_changed_byte_and_every_truncation_is_refused(path):
    save(filled(HSDBF(16, 4), "ab"), path)
    good = path.read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    for bad in [*flipped, *(good[:i] for i in range(len(good))), good + b"\0"]:
        path.write_bytes(bad)
        with pytest.raises(FormatError, match=path.name):
            load(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"https://example.org/\n", "not a saved filter"),
        (file_bytes({}, b"", version=2), "format 2"),
        (file_bytes([], b""), "header is wrong"),
        (file_bytes({"kind": "cuckoo", "parts": [part()]}, bytes(8)), "header is wrong"),
        (file_bytes({"kind": "hsdbf", "parts": [part(m=2**50)]}, bytes(8)), "the file has 8"),
        (file_bytes({"kind": "hsdbf", "parts": [part(count=-1)]}, bytes(8)), "count must be"),
        (file_bytes({"kind": "growing", "capacity": 1, "error_rate": 0.1, "parts": []}, b""), "one stage"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(content, cause, path):
    path.write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def fail(descriptor):
        raise OSError("disk full")

    save(filled(HSDBF(100, 4), ["old"]), path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        save(HSDBF(100, 4), path)
    assert "old" in load(path)
    assert list(path.parent.iterdir()) == [path]


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "dupefilter.md"
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted > 5
    assert not failed
