import itertools

import pytest

from service.context import open_context
from service.settings import Settings
from tests.support.dataset_requests import HttpDataset

_numbers = itertools.count()


@pytest.fixture(scope="session")
def shared_redis(redis_program, session_deployment):
    return session_deployment.start_redis("--save", "")


@pytest.fixture(scope="session")
def redis_server(shared_redis, session_deployment):
    return session_deployment.start_server(redis_url=shared_redis.url)


@pytest.fixture
def peer_context(shared_redis):
    """The context of another process on the Redis of `redis_server`."""
    return open_context(Settings(redis_url=shared_redis.url))


@pytest.fixture(params=["disk", "redis"])
def any_server(request):
    return request.getfixturevalue("server" if request.param == "disk" else "redis_server")


@pytest.fixture
def name():
    """A dataset name that no other test uses."""
    return f"test-{next(_numbers)}"


@pytest.fixture
def dataset(any_server, name):
    """Two clusters of unlabeled rows, `a0` to `a19` and `b0` to `b19`, in each mode."""
    return HttpDataset(any_server, name).create().add_clusters()


@pytest.fixture
def disk_dataset(server, name):
    return HttpDataset(server, name).create().add_clusters()
