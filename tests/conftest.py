"""Fixtures for every test. Each pytest-xdist worker starts processes of its own."""

import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from service.context import create_memory_context
from solver import limit_blas_threads
from tests.support.processes import Deployment

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        title = f"{len(skipped)} TESTS DID NOT RUN"
        terminalreporter.section(title, sep="!", yellow=True, bold=True)
        for reason in sorted({report.longrepr[2] for report in skipped}):
            terminalreporter.line(reason)


@pytest.fixture(scope="session", autouse=True)
def single_threaded_blas():
    """Tests run in parallel, and many call the solver below its public interface."""
    with limit_blas_threads():
        yield


def _find_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH (Debian: apt install {name})")


@pytest.fixture(scope="session")
def redis_program():
    """Skips the test where Redis is not installed."""
    return _find_program("redis-server")


@pytest.fixture(scope="session")
def chromium_program():
    """The browser's path. Skips the test where it is not installed."""
    return _find_program("chromium")


@pytest.fixture
def context():
    """For calling operations directly."""
    return create_memory_context()


@pytest.fixture
def deployment(tmp_path):
    """Starts processes that last for one test."""
    with Deployment(tmp_path) as processes:
        yield processes


@pytest.fixture(scope="session")
def session_deployment(tmp_path_factory):
    """Starts processes that many tests share, and so must not stop or reconfigure."""
    with Deployment(tmp_path_factory.mktemp("lasting")) as processes:
        yield processes


@pytest.fixture(scope="session")
def server(session_deployment):
    """A shared keyless server in embedded mode, at `server.url`."""
    return session_deployment.start_server()


@pytest.fixture(scope="session")
def http(server):
    """An httpx client for `server`."""
    return server.http
