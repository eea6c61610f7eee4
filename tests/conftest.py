import pytest
from support import mpis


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
