"""Whatever has happened to a trace, reading it gives a report or a message that names the file."""

import contextlib
import json
import os
import random
import struct
import tracemalloc

import numpy as np
import pytest
from recorder.tracing import build, counts, recorded
from support.cases import slow

from overlaptrace.analysis import analyse
from overlaptrace.errors import TraceError
from overlaptrace.read import format as fmt
from overlaptrace.read import load
from overlaptrace.render.report_json import report
from overlaptrace.render.terminal import print_report

MOST_MEMORY = 64 << 20
EXTREMES = [0, 1, 2, 0x7F, 0x80, 0xFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**62, 2**63, 2**64 - 1]
# The offset and width of each field of a record.
FIELDS = [(0, 1), (1, 1), (2, 2), (4, 4), (8, 8), (16, 4), (20, 4), (24, 4), (28, 4), (16, 8), (24, 8)]
# The bytes of a file's header and of a record, and the fields.
LAYOUTS = {".otr": (fmt.HEADER.size, fmt.RECORD_BYTES, FIELDS), ".ots": (0, 40, [*FIELDS, (32, 8)])}


def main_file(folder, rank=0):
    return next(folder.glob(f"rank{rank}.*.t0.otr"))


def read_through(folder):
    analysis = analyse(load(folder))
    json.dumps(report(analysis), allow_nan=False)
    print_report(analysis, everything=True, by=["site", "peer", "communicator"])
    return analysis.trace


def mutate(data, chance, suffix):
    """One change of the kind that disks, copies and crashes make, or one aimed at a single field."""
    # Parts, summaries and windows are mostly records of calls too.
    header, size, fields = LAYOUTS.get(suffix, (0, *LAYOUTS[".otr"][1:]))
    records = np.frombuffer(data, np.uint8)[header::size].tolist()
    if len(records) < 2:
        return

    def somewhere():
        # Most records are text, so the kind is drawn first.
        kind = chance.choice(sorted(set(records)))
        row = chance.choice([row for row, other in enumerate(records) if other == kind])
        return header + row * size

    at, source, (offset, width) = somewhere(), somewhere(), chance.choice(fields)
    field = slice(at + offset, at + offset + width)
    old = int.from_bytes(data[field], "little")
    values = [chance.choice(EXTREMES), old ^ 1 << chance.randrange(8 * width), old + chance.randint(-9, 9)]
    match chance.randrange(12):
        case 0:
            del data[at + chance.choice([0, chance.randrange(size)]) :]
        case 1:
            del data[at : at + size]
        case 2:
            data[at:at] = data[source : source + size]
        case 3:
            data[at : at + size] = chance.choice(
                [bytes(size), chance.randbytes(size), data[source : source + size]]
            )
        case 4:
            data[at] = chance.choice(list(fmt.Kind))
        case _:
            data[field] = (chance.choice(values) % 256**width).to_bytes(width, "little")


def survives_mutations(folder, seeds):
    paths = sorted([*folder.glob("*.ot[rsl]*"), *folder.glob(".latest.*")])
    originals = {path: path.read_bytes() for path in paths}
    for seed in seeds:
        chance = random.Random(seed)
        for path, original in originals.items():
            data = bytearray(original)
            for _ in range(chance.choice([0, 1, 1, 2, 5])):
                mutate(data, chance, path.suffix)
            path.write_bytes(data)
        print("seed", seed)
        # Only some, since following allocations triples the time.
        if seed % 12 == 0:
            tracemalloc.start()
        try:
            with contextlib.suppress(TraceError):
                read_through(folder)
            assert tracemalloc.get_traced_memory()[1] < MOST_MEMORY
        finally:
            tracemalloc.stop()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "copy",
    ["format-1", *map(slow, ["format-2", "format-3", "format-4"]), "format-5", "threads-1"],
    indirect=True,
)
@pytest.mark.parametrize("seeds", [range(6), slow(range(6, 16))], ids=["first", "further"])
def test_mutations(copy, seeds):
    survives_mutations(copy, seeds)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "program",
    [["sampler.c"], ["messages.c"], ["watched.c"], ["endings.c", "abort"], ["accounts.c", "openmp_works"]],
    ids=lambda p: p[0],
)
def test_many_mutations(mpich, program, tmp_path):
    job = recorded(tmp_path, *build(mpich, program[0], "-fopenmp"), *program[1:], calibrate=True)
    mpich.run(*job, check=False)
    first = int(os.environ.get("FIRST_SEED", 1000))
    survives_mutations(tmp_path, range(first, first + 250))


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("copy", ["format-3", "format-5"], indirect=True)
def test_many_mutations_of_a_long_run_and_an_experiment(copy):
    survives_mutations(copy, range(1000, 1250))


@pytest.mark.parametrize("spare_bytes", [0, 13])
def test_a_truncated_file_yields_its_whole_records(copy, spare_bytes):
    path = main_file(copy)
    data = path.read_bytes()
    records = np.frombuffer(data, fmt.RECORD, offset=fmt.HEADER.size)
    tenth_call = np.flatnonzero(records["kind"] == fmt.Kind.CALL)[9]
    path.write_bytes(data[: fmt.HEADER.size + (tenth_call + 1) * fmt.RECORD_BYTES + spare_bytes])
    trace = read_through(copy)
    assert (trace.calls["lane"] == 0).sum() == 10
    assert not trace.complete
    assert any(str(path) in gap for gap in trace.gaps) == bool(spare_bytes)


def test_damage_is_named_and_what_came_before_is_kept(copy):
    path = main_file(copy)
    data = bytearray(path.read_bytes())
    kinds = np.frombuffer(bytes(data), fmt.RECORD, offset=fmt.HEADER.size)["kind"]
    last_call = fmt.HEADER.size + np.flatnonzero(kinds == fmt.Kind.CALL)[-1] * fmt.RECORD_BYTES
    data[last_call] = 0xEE
    path.write_bytes(data)
    trace = read_through(copy)
    assert f"{path} is damaged near byte {last_call:,}" in trace.gaps[0]
    assert counts(trace, rank=0)["MPI_Test"] == 100


def with_header_field(data, offset, layout, value):
    head = bytearray(data[: fmt.HEADER.size])
    struct.pack_into(layout, head, offset, value)
    return head[:-4] + struct.pack("<I", fmt.header_checksum(head)) + data[fmt.HEADER.size :]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "cut off"),
        (lambda data: data[:100], "cut off"),
        (lambda data: b"%PDF" + data, "not an overlaptrace file"),
        (lambda data: data[:60] + b"\x07" + data[61:], "damaged header"),
        (lambda data: with_header_field(data, 60, "<i", 2**31 - 1), "claims to be rank"),
        (lambda data: with_header_field(data, 56, "<i", -5), "claims to be rank"),
        (lambda data: with_header_field(data, 48, "<d", float("nan")), "claims a clock"),
    ],
)
def test_a_bad_header_is_named(copy, spoil, words):
    path = main_file(copy)
    path.write_bytes(spoil(path.read_bytes()))
    assert any(str(path) in gap and words in gap for gap in read_through(copy).gaps)
    for other in set(copy.glob("*.otr")) - {path}:
        other.unlink()
    with pytest.raises(TraceError, match=words):
        load(copy)


@pytest.mark.parametrize(
    ("offset", "layout", "words"), [(8, "<I", "version 9, newer"), (16, "<Q", "different launches")]
)
def test_a_newer_or_foreign_file_is_refused(copy, offset, layout, words):
    path = main_file(copy, rank=1)
    path.write_bytes(with_header_field(path.read_bytes(), offset, layout, 9))
    with pytest.raises(TraceError, match=words) as caught:
        load(copy)
    assert str(path) in str(caught.value)


def test_files_with_only_a_header(copy):
    for path in copy.glob("*.otr"):
        path.write_bytes(path.read_bytes()[: fmt.HEADER.size])
    assert read_through(copy).ranks["ended"].tolist() == ["unfinished"] * 2


@pytest.mark.parametrize(
    ("lost", "gap"),
    [
        ("rank1.*", "lacks rank 1"),
        ("rank1.*.t1.otr", "lacks 1 of the 2"),
        ("rank1.*.t0.otr", "lacks 1 of the 2"),
    ],
)
def test_lost_files_are_named(copy, lost, gap):
    for path in copy.glob(lost):
        path.unlink()
    assert any(gap in text for text in read_through(copy).gaps)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1, "frames": {"a": 3}}', "[" * 100_000], ids=len)
def test_damaged_symbols_cost_only_the_lines(copy, text):
    (copy / "symbols.json").write_text(text)
    trace = load(copy)
    assert trace.complete
    assert all(label.startswith("sampler+0x") for label in trace.sites.query("module != ''")["label"])
