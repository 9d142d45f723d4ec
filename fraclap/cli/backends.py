"""Runs an operation in this process or on a server, with the same result."""

import os
import warnings
from typing import Any

from platformdirs import user_cache_path

from fraclap.client.errors import FraclapWarning
from fraclap.client.progress import Listener
lazy from fraclap.client.clients import Client
lazy from fraclap.local import LocalClient


def compute_locally(name: str, fields: dict[str, Any], listener: Listener | None) -> Any:
    # Each command is a new process, so only a cache on disk saves embedding the texts again.
    os.environ.setdefault("FRACLAP_TEXT_CACHE_DIR", str(user_cache_path("fraclap") / "texts"))
    return _call_client(LocalClient(progress=listener or False), name, fields)


def compute_on_server(
    url: str, name: str, fields: dict[str, Any], listener: Listener | None
) -> Any:
    return _call_client(Client(url, progress=listener or False), name, fields)


def _call_client(client: Client | LocalClient, name: str, fields: dict[str, Any]) -> Any:
    # The command prints the warnings from the result's diagnostics.
    with client, warnings.catch_warnings(action="ignore", category=FraclapWarning):
        return getattr(client, name)(**fields)
