from tests.cli.conftest import fraclap
from tests.client.conftest import client, http_client, local_client

__all__ = ["client", "fraclap", "http_client", "local_client"]
