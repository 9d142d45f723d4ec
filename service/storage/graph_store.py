"""The durable store: each graph's source, from which everything else can be rebuilt."""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from service.errors import ConflictError, InvalidRequestError, NotFoundError
from service.storage import binary_format
from service.storage.binary_format import Buffers, CorruptDataError

FORMAT = 2
"""Format 2 adds `encoding`. A graph without one is written in format 1, which it still is."""
ID_PATTERN = re.compile("[0-9a-f]{32}")
_NO_ENCODING = msgspec.Raw(b"null")


class StoredWarning(msgspec.Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    parts: list[Any] | None = None


class StoredGraphSummary(msgspec.Struct, frozen=True):
    """The size of the graph as it was built when it was stored."""

    points: int
    dimension: int | None
    edges: int
    components: int
    epsilon: float | None
    neighbors: int | None
    laplacian: str
    nodes: int
    recall: float | None


class StoredDiagnostics(msgspec.Struct, frozen=True):
    graph: StoredGraphSummary
    warnings: list[StoredWarning]


class StoredGraph(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metadata of a graph. Its field names are the keys on disk and in Redis:
    renaming one, or adding one without a default, needs a new FORMAT and a migration.
    """

    id: str
    data_id: str
    options: dict[str, Any]
    diagnostics: StoredDiagnostics
    encoding: msgspec.Raw = _NO_ENCODING
    """The JSON of the fitted feature encoder. It is parsed only to encode queries."""

    @property
    def has_encoding(self) -> bool:
        return self.encoding != _NO_ENCODING


class _Envelope(msgspec.Struct):
    format: int
    info: msgspec.Raw = msgspec.Raw()


class GraphStore(ABC):
    """Checks ids, format and checksums. A subclass only stores bytes."""

    def save(self, graph: StoredGraph, arrays: dict[str, np.ndarray]) -> bool:
        """Store a graph atomically. Return False if it already exists."""
        if not ID_PATTERN.fullmatch(graph_id := graph.id):
            raise ValueError("a graph's id must be a digest")
        if self._read_metadata(graph_id) is not None:
            return False
        packed = binary_format.pack_arrays(list(arrays), list(arrays.values()))
        return self._write(graph_id, _encode_envelope(graph), packed)

    def update_metadata(self, graph: StoredGraph) -> None:
        """Atomically replace the metadata of a stored graph, unless it was deleted meanwhile."""
        self._replace_metadata(graph.id, _encode_envelope(graph))

    def load(self, graph_id: str) -> StoredGraph:
        envelope = self._read_metadata(graph_id) if ID_PATTERN.fullmatch(graph_id) else None
        if envelope is None:
            raise _make_not_found_error()
        try:
            stored = msgspec.json.decode(envelope, type=_Envelope)
            if 1 <= stored.format <= FORMAT:
                return msgspec.json.decode(stored.info, type=StoredGraph)
        except msgspec.DecodeError, UnicodeDecodeError:
            raise _make_corruption_error() from None
        reason = "A newer version of fraclap stored this graph."
        raise ConflictError("graph_format", reason, "graph_id", hint="Upgrade this service.")

    def load_arrays(self, graph_id: str) -> dict[str, np.ndarray]:
        self.load(graph_id)
        try:
            packed = self._read_arrays(graph_id)
            if packed is None:
                raise CorruptDataError
            names, arrays = binary_format.unpack_arrays(packed)
        except CorruptDataError:
            self.load(graph_id)  # a graph deleted meanwhile is missing, not corrupt
            raise _make_corruption_error() from None
        return dict(zip(names, arrays, strict=True))

    def list_page(self, limit: int, cursor: str | None) -> tuple[list[StoredGraph], str | None]:
        """Return graphs in the order of their ids, and the next page's cursor if there is one."""
        if cursor is not None and not ID_PATTERN.fullmatch(cursor):
            reason = t"{'cursor':option} should be the next_cursor of an earlier page."
            raise InvalidRequestError("invalid_cursor", reason, "cursor")
        ids = self._list_ids(cursor or "", limit + 1)
        graphs = []
        for graph_id in ids[:limit]:
            with suppress(NotFoundError, ConflictError):  # one bad graph must not hide the others
                graphs.append(self.load(graph_id))
        return graphs, ids[limit - 1] if len(ids) > limit else None

    def delete(self, graph_id: str) -> None:
        if not (ID_PATTERN.fullmatch(graph_id) and self._remove(graph_id)):
            raise _make_not_found_error()

    @abstractmethod
    def check(self) -> None:
        """Raise unless the store can be used."""

    @abstractmethod
    def _write(self, graph_id: str, envelope: bytes, arrays: Buffers) -> bool: ...

    @abstractmethod
    def _replace_metadata(self, graph_id: str, envelope: bytes) -> None: ...

    @abstractmethod
    def _read_metadata(self, graph_id: str) -> bytes | None: ...

    @abstractmethod
    def _read_arrays(self, graph_id: str) -> memoryview | None: ...

    @abstractmethod
    def _list_ids(self, cursor: str, count: int) -> list[str]: ...

    @abstractmethod
    def _remove(self, graph_id: str) -> bool: ...


def _encode_envelope(graph: StoredGraph) -> bytes:
    return msgspec.json.encode({"format": FORMAT if graph.has_encoding else 1, "info": graph})


def _make_not_found_error() -> NotFoundError:
    hint = t"Store one with {'create_graph':operation}."
    return NotFoundError("graph_not_found", "No stored graph has this id.", "graph_id", hint=hint)


def _make_corruption_error() -> ConflictError:
    hint = "Delete it and upload it again, or restore a backup."
    return ConflictError("graph_damaged", "The stored graph is corrupt.", "graph_id", hint=hint)


class MemoryGraphStore(GraphStore):
    """Stores graphs for the lifetime of the process."""

    def __init__(self) -> None:
        self._graphs: dict[str, tuple[bytes, bytearray]] = {}

    def check(self) -> None:
        """Memory is always available."""

    def _write(self, graph_id: str, envelope: bytes, arrays: Buffers) -> bool:
        graph = (envelope, bytearray().join(arrays))
        return self._graphs.setdefault(graph_id, graph) is graph

    def _replace_metadata(self, graph_id: str, envelope: bytes) -> None:
        if graph := self._graphs.get(graph_id):
            self._graphs[graph_id] = envelope, graph[1]

    def _read_metadata(self, graph_id: str) -> bytes | None:
        return graph[0] if (graph := self._graphs.get(graph_id)) else None

    def _read_arrays(self, graph_id: str) -> memoryview | None:
        return memoryview(graph[1]) if (graph := self._graphs.get(graph_id)) else None

    def _list_ids(self, cursor: str, count: int) -> list[str]:
        return [graph_id for graph_id in sorted(self._graphs) if graph_id > cursor][:count]

    def _remove(self, graph_id: str) -> bool:
        return self._graphs.pop(graph_id, None) is not None
