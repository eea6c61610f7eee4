"""The streaming reader agrees with the standard library wherever its chunks end, and keeps to its limits."""

import gzip
import json
import random
import tracemalloc

import pytest

from overlaptrace.errors import TraceError
from overlaptrace.read.importers import json_stream, profile, read_profiles
from overlaptrace.read.importers.json_stream import CutShort, open_json


def any_value(chance, depth=0):
    kind = chance.randrange(7 if depth < 4 else 5)
    if kind == 5:
        return [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    if kind == 6:
        return {f'k"{number}': any_value(chance, depth + 1) for number in range(chance.randrange(4))}
    return [
        chance.randrange(-(2**64), 2**64),
        chance.random() * 1e-7,
        "é\\]}\n😀" * chance.randrange(30),
        True,
        None,
    ][kind]


def walked(stream):
    if stream.peek() == "[":
        return [walked(stream) for _ in stream.elements()]
    return {key: walked(stream) for key in stream.keys()} if stream.peek() == "{" else stream.value()  # noqa: SIM118


def read(path, how=walked):
    with open_json(path, lambda share: None) as stream:
        return how(stream)


@pytest.mark.parametrize("seed", range(4))
def test_any_document_in_any_chunks(tmp_path, monkeypatch, seed):
    def second(stream):
        parts = stream.elements()
        next(parts), stream.skip(), next(parts)
        return stream.value()

    chance, path = random.Random(seed), tmp_path / "file"
    for _ in range(40):
        value = [any_value(chance), any_value(chance)]
        text = json.dumps(value, indent=chance.choice([None, 1]), ensure_ascii=chance.random() < 0.5)
        content = text.encode(chance.choice(["utf-8", "utf-8-sig"]))
        path.write_bytes(chance.choice([bytes, gzip.compress])(content))
        monkeypatch.setattr(json_stream, "_CHUNK_BYTES", chance.choice([1, 3, 50, 1 << 20]))
        assert read(path) == value
        assert read(path, second) == value[1]
        path.write_bytes(content[: chance.randrange(len(content))])
        for how in (walked, lambda stream: stream.value(), lambda stream: stream.skip()):
            with pytest.raises(CutShort):
                read(path, how)


def test_damage_is_placed(tmp_path):
    (path := tmp_path / "file").write_text('[{"a": 1}, {"a" 2}' + ", 3" * 99 + "]")
    with pytest.raises(TraceError, match=r"damaged .*near character 17\b"):
        read(path, lambda stream: list(stream.values()))


@pytest.mark.parametrize(
    ("start", "unit", "complaint"),
    [
        (b'{"traceEvents": [', b"{}," + b" " * 61, "expands over 250 times"),
        (b'{"traceEvents": [', b" ", "expands over 250 times"),
        (b'{"other": ', b"[", "nested more deeply"),
        (b'{"traceEvents": ', b"[", "nested more deeply"),
    ],
)
def test_a_small_file_that_expands_or_nests_without_end_is_refused(
    tmp_path, monkeypatch, start, unit, complaint
):
    monkeypatch.setattr(json_stream, "FREE_BYTES", 1 << 16)
    (path := tmp_path / "file").write_bytes(
        gzip.compress(start) + gzip.compress(unit * (2**20 // len(unit))) * 100
    )
    tracemalloc.start()
    with pytest.raises(TraceError, match=complaint):
        read_profiles([path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20


def test_one_huge_value_is_refused(tmp_path):
    (path := tmp_path / "file").write_bytes(b'{"traceEvents": ["' + b"x" * 3 * json_stream.MOST_VALUE_BYTES)
    with pytest.raises(TraceError, match="one value of over"):
        read_profiles([path])


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.write(b"{")
        file.truncate(json_stream.MOST_BYTES + 1)
    with pytest.raises(TraceError, match="the most that import reads"):
        read_profiles([tmp_path / "sparse"])


def test_too_many_events_are_refused_and_progress_is_told(tmp_path, monkeypatch):
    kernels = [{"ph": "X", "cat": "kernel", "ts": 1 + 2 * number, "dur": 1} for number in range(200)]
    (path := tmp_path / "file").write_text(json.dumps(kernels))
    monkeypatch.setattr(json_stream, "_CHUNK_BYTES", 1000)
    shares = []
    read_profiles([path], lambda phase, share: shares.append(share))
    assert shares == sorted(shares) and shares[0] < 0.2 and shares[-1] == 1
    monkeypatch.setattr(profile, "MOST_EVENTS", 199)
    with pytest.raises(TraceError, match="over 199 "):
        read_profiles([path])
