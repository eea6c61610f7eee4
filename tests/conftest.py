import fcntl
import os
import signal
import time
import uuid
from pathlib import Path

import pytest
from support import mpis, processes

pytest.register_assert_rewrite("recorder.tracing")

SLOW_TEST_SECONDS = 1800


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """The tests that need the machine come last, so that they hold up no others."""
    items.sort(key=lambda item: item.get_closest_marker("alone") is not None)
    for item in items:
        mpi = item.callspec.params.get("mpi") if hasattr(item, "callspec") else None
        if mpi == "openmpi" and item.get_closest_marker("slow_on_openmpi"):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.timeout(SLOW_TEST_SECONDS))


@pytest.fixture(scope="session", autouse=True)
def no_process_is_left():
    os.environ[processes.MARK] = mark = uuid.uuid4().hex
    yield
    deadline = time.monotonic() + 10
    while (left := processes.marked(mark)) and time.monotonic() < deadline:
        time.sleep(0.1)
    commands = [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in left]
    processes.signal_marked(mark, signal.SIGKILL)
    assert not commands


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """Workers run side by side, except while one has a test marked `alone`."""
    if not hasattr(item.config, "workerinput"):
        return (yield)
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        return (yield)


@pytest.fixture(params=["mpich", "openmpi"])
def mpi(request):
    """Each of the two MPI wheels."""
    return mpis.require(request.param)


@pytest.fixture
def mpich():
    return mpis.require("mpich")


@pytest.fixture
def openmpi():
    return mpis.require("openmpi")


@pytest.fixture
def two_hosts():
    """MPICH with each of two ranks on a host of its own, joined at 1 Gbit/s."""
    return mpis.two_hosts("1gbit")
