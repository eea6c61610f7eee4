import fcntl

import pytest
from support import mpis

pytest.register_assert_rewrite("recorder.tracing")


def pytest_collection_modifyitems(items):
    """The tests that need the machine come last, so that they hold up no others."""
    items.sort(key=lambda item: item.get_closest_marker("alone") is not None)


@pytest.hookimpl(wrapper=True)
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
