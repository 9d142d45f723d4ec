import shutil

import pytest

from service.context import open_context
from service.settings import Settings


@pytest.fixture(scope="session")
def session_redis(redis_program, session_deployment):
    return session_deployment.start_redis("--save", "")


@pytest.fixture(scope="session")
def nginx_program():
    return shutil.which("nginx") or pytest.skip("nginx is not on PATH (Debian: nginx-light)")


@pytest.fixture
def empty_redis(session_redis):
    session_redis.call("FLUSHALL")
    yield session_redis
    session_redis.call("CONFIG", "SET", "maxmemory", 0, "maxmemory-policy", "noeviction")


@pytest.fixture(params=["disk", "redis"])
def backend(request, tmp_path):
    """Settings for each storage backend."""
    if request.param == "disk":
        return {"data_dir": tmp_path / "data"}
    return {"redis_url": request.getfixturevalue("empty_redis").url}


@pytest.fixture
def context_factory(backend):
    """Opens contexts that share only the backend, as separate processes do."""
    return lambda **settings: open_context(Settings(**backend, **settings))
