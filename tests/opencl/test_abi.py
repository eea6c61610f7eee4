"""The layer's own declarations, against Khronos's headers."""

import re
from pathlib import Path

import pytest
from support.mpis import ROOT
from support.processes import run

SOURCE = Path(__file__).with_name("layouts.c")
PARAMETERS = {
    "waits": r"cl_uint num_events_in_wait_list",
    "blocking": r"cl_bool blocking\w*",
    "bytes": r"size_t size",
    "region": r"const size_t \* ?region",
    "image": r"cl_mem \w*image",
    "kernel": r"cl_kernel kernel",
    "flags": r"cl_(map|svm_mem)_flags\w* \w*flags",
    "source": r"(const )?void ?\* ?(src_|mapped_|svm_)?ptr",
    "target": r"void ?\* ?(dst_|svm_)?ptr",
}
# They enqueue nothing that takes a device's time.
LEFT_ALONE = r"clEnqueue(Barrier$|Acquire|Release)"


@pytest.fixture(scope="module")
def declared(pocl, tmp_path_factory):
    program = tmp_path_factory.mktemp("abi") / "layouts"
    run(["cc", "-Wall", "-Werror", f"-I{ROOT}/interpose", SOURCE, "-o", program])
    lines = map(str.split, run([program]).stdout.splitlines())
    return {name: {role: int(at) for role, at in (p.split("=") for p in places)} for name, *places in lines}


@pytest.fixture(scope="module")
def headers(pocl):
    return " ".join(run(["cc", "-E", "-P", f"-I{ROOT}/interpose", SOURCE]).stdout.split())


def test_each_slot_is_the_headers_and_no_enqueue_is_left_out(declared, headers):
    table = re.search(r"struct _cl_icd_dispatch \{(.*?)\}", headers)[1]
    slots = {name: slot for slot, name in enumerate(re.findall(r"(\w+);", table))}
    assert {name: own["slot"] for name, own in declared.items()} == {n: slots.get(n, -1) for n in declared}
    others = [name for name in slots if name.startswith("clEnqueue") and name not in declared]
    assert [name for name in others if not re.match(LEFT_ALONE, name)] == []


def test_each_argument_is_where_the_headers_have_it(declared, headers):
    for name, places in declared.items():
        listed = re.search(rf"extern [^;]*\b{name} ?\(((?:[^()]|\([^()]*\))*)\)", headers)[1]
        parameters = [text.strip() for text in re.sub(r"\([^()]*\)", "", listed).split(",")]
        for role, pattern in PARAMETERS.items():
            if places[role]:
                assert re.fullmatch(pattern, parameters[places[role]]), (name, role)
        for role in ("waits", "blocking"):
            assert bool(places[role]) == bool(re.search(PARAMETERS[role], listed)), (name, role)
