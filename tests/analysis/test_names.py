"""How functions and their callers are named. Times are microseconds."""

import pytest
from support.built import Job

from overlaptrace.trace.functions import short_name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__flow_mod_MOD_advect._omp_fn.0", "flow_mod::advect"),
        ("flow_mod_mp_advect_", "flow_mod::advect"),
        ("_QMflow_modPadvect", "flow_mod::advect"),
        ("_QPadvect", "advect"),
        ("relax.omp_outlined.3", "relax"),
        ("Mesh::step(double) [clone ._omp_fn.1]", "Mesh::step"),
        ("typename M::Scalar fe::dot<fe::Vector<double, int> >(fe::Vector<double, int> const&)", "fe::dot"),
        ("Grid<3>::halo(std::function<void (int)>) const", "Grid::halo"),
        ("(anonymous namespace)::Solver::operator()(int) const", "Solver::operator()"),
        ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"),
        ("std::ostream& operator<< <int>(std::ostream&, Foo<int> const&)", "operator<<"),
        ("Foo<int>::operator unsigned long() const", "Foo::operator unsigned long"),
        ("void each<Halo::operator()<int>(int)::{lambda()#1}>(int)", "each"),
        ("operator new(unsigned long)", "operator new"),
        ("Key::operator<(Key const&) const", "Key::operator<"),
        *(
            (same, same)
            for same in ("<module>", "run.<locals>.step", "__memset_avx2", "gmp_add", "step!", "")
        ),
    ],
)
def test_a_function_is_named_as_its_source_does(symbol, name):
    assert short_name(symbol) == name


def late_sender(tmp_path, callers):
    job = Job(2)
    for number, (caller, late) in enumerate(callers):
        stack = [("stubs.c", 9, "receive"), ("halo.c", 3, "exchange"), ("app.c", caller, "main")]
        job[0].recv(1000 * number, late + 1, 1, 8, line=stack)
        job[1].send(1000 * number + late, 1, 0, 8)
    return job.analyse(tmp_path, 1000 * len(callers)).findings[0]


def test_a_line_with_several_callers_names_the_costliest(tmp_path):
    finding = late_sender(tmp_path, [(20, 100), (30, 600), (40, 100)] * 3)
    assert finding.user_site == "stubs.c:9"
    assert finding.evidence.endswith("Of the line's 3 callers, main (app.c:30) has 75% of this.")


def test_a_line_with_one_caller_names_none(tmp_path):
    assert "caller" not in late_sender(tmp_path, [(30, 600)] * 3).evidence


def test_the_threads_of_a_parallel_region_are_no_callers(tmp_path):
    job = Job(2)
    for number in range(8):
        outer = ("app.c", 30, "main") if number % 2 else ("/usr/lib/libc.so.6", 0x10)
        stack = [("app.c", 9, "halo._omp_fn.0"), ("/usr/lib/libgomp.so.1", 0x100 + number % 2), outer]
        job[0].recv(1000 * number, 601, 1, 8, line=stack)
        job[1].send(1000 * number + 600, 1, 0, 8)
    assert "caller" not in job.analyse(tmp_path, 8000).findings[0].evidence
