import pytest

from fraclap import Client, LocalClient


@pytest.fixture
def http_client(server):
    with Client(server.url, progress=False) as client:
        yield client


@pytest.fixture
def local_client():
    with LocalClient(progress=False) as client:
        yield client


@pytest.fixture(params=["http_client", "local_client"])
def client(request):
    return request.getfixturevalue(request.param)
