import pytest
from distributed import Client

from clicklogit._dask.connect import local_cluster


@pytest.fixture(scope="module")
def client():
    """Two worker processes, which listen on loopback only."""
    with local_cluster(2) as cluster, Client(cluster) as client:
        yield client
