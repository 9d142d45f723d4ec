"""The dataset object of `Client`, `AsyncClient` and `LocalClient`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import urlencode

from api_schemas.dataset_operations import (
    DatasetAuditResponse,
    DatasetProjectionResponse,
    DatasetSuggestResponse,
    NeighborsResponse,
)
from api_schemas.datasets import (
    EXPORT_MEDIA_TYPES,
    DatasetInfo,
    ExportFormat,
    LabelChange,
    RowPage,
    find_name_error,
)
from fraclap.client import dataset_options as keywords
from fraclap.client.dataset_conversion import convert_dataset_arguments, convert_rows
from fraclap.client.errors import InvalidInputError
from fraclap.client.results import DatasetCertificate, DatasetPredictions, DatasetPropagation
from fraclap.client.steps import AsyncMethods, FilePath, Steps, SyncMethods, client_method

_HISTORY_PAGE_SIZE = 10_000


class _DatasetMethods:
    """A handle that holds no data: each method acts on the dataset's latest version."""

    def __init__(self, client: Any, name: str) -> None:
        if detail := find_name_error(name):
            raise InvalidInputError.from_detail(detail, 422)
        self._client, self.name = client, name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _run(self, steps: Steps[Any]) -> Any:
        return self._client._run(steps)

    def _call(self, operation: str, /, **arguments: Any) -> Steps[Any]:
        fields = convert_dataset_arguments(arguments)
        return self._client._call_dataset(operation, self.name, fields)

    @client_method
    def get_info(self) -> Steps[DatasetInfo]:
        """Return the options, counts, classes and version."""
        return self._call("get_dataset")

    @client_method
    def delete(self) -> Steps[None]:
        """Delete the dataset, with its labels and their history."""
        yield from self._call("delete_dataset")

    @client_method
    def upsert_rows(
        self, ids: Any, points: Any = None, *, texts: Any = None, metadata: Any = None
    ) -> Steps[DatasetInfo]:
        """Add rows, and replace those whose ids exist.

        Args:
            ids: Strings or integers, or the name of a column of the data frame `points`.
            metadata: A dictionary for each row, or a data frame.
        """
        fields = convert_rows(ids, points, texts, metadata)
        return self._client._call_dataset("upsert_rows", self.name, fields)

    @client_method
    def upload_table(
        self, file: FilePath | bytes, **options: Unpack[keywords.UploadTableOptions]
    ) -> Steps[DatasetInfo]:
        """Upsert the rows of a table, which is given by its path or its content."""
        body = file if isinstance(file, bytes) else Path(file).read_bytes()
        query = urlencode([item for item in options.items() if item[1] is not None], doseq=True)
        fields = {"media_type": "text/csv", "query": query, "body": body}
        return self._client._call_dataset("upsert_rows", self.name, fields)

    @client_method
    def delete_rows(self, ids: Iterable[Any], *, author: str | None = None) -> Steps[DatasetInfo]:
        """Delete rows and their labels."""
        return self._call("delete_rows", ids=ids, author=author)

    @client_method
    def list_rows(self, offset: int = 0, limit: int = 100) -> Steps[RowPage]:
        """Return a page of ids, metadata and texts, in dataset order."""
        return self._call("list_rows", offset=offset, limit=limit)

    @client_method
    def update_labels(
        self, labels: Any = None, *, values: Any = None, author: str | None = None
    ) -> Steps[DatasetInfo]:
        """Set `labels` or real `values`: a mapping or a Series by id. None or NaN removes one."""
        return self._call("update_labels", labels=labels, values=values, author=author)

    @client_method
    def get_labels(self) -> Steps[dict[str, Any]]:
        """Return the label of each labeled id."""
        return dict((yield from self._call("get_labels")).labels)

    @client_method
    def get_history(self) -> Steps[list[LabelChange]]:
        """Return every label change, oldest first."""
        changes, cursor = [], None
        while True:
            page = yield from self._call("get_history", limit=_HISTORY_PAGE_SIZE, cursor=cursor)
            changes += page.changes
            if (cursor := page.next_cursor) is None:
                return changes

    @client_method
    def propagate(self, **options: Unpack[keywords.PropagateOptions]) -> Steps[DatasetPropagation]:
        """Predict every row. `ids` orders the arrays of the result."""
        return self._call("dataset_propagate", **options)

    @client_method
    def suggest(self, **options: Unpack[keywords.SuggestOptions]) -> Steps[DatasetSuggestResponse]:
        """Select the `count` rows to label next. With `author`, reserve them for ten minutes."""
        return self._call("dataset_suggest", **options)

    @client_method
    def audit(self, **options: Unpack[keywords.AuditOptions]) -> Steps[DatasetAuditResponse]:
        """Find the labels that disagree with their prediction from the other labels."""
        return self._call("dataset_audit", **options)

    @client_method
    def certify(self, **options: Unpack[keywords.CertifyOptions]) -> Steps[DatasetCertificate]:
        """Draw a sample of ids or, with their classes as `verified`, certify the predictions."""
        return self._call("dataset_certify", **options)

    @client_method
    def projection(
        self, **options: Unpack[keywords.ProjectionOptions]
    ) -> Steps[DatasetProjectionResponse]:
        """Project every row to two dimensions, for plotting."""
        return self._call("dataset_projection", **options)

    @client_method
    def predict(self, queries: Any, *, top_k: int | None = None) -> Steps[DatasetPredictions]:
        """Predict new rows from the fitted model, without storing them."""
        return self._call("dataset_predict", queries=queries, top_k=top_k)

    @client_method
    def find_neighbors(self, id: Any, count: int | None = None) -> Steps[NeighborsResponse]:
        """Return the ids and the labels of the labeled rows that are nearest to the row `id`."""
        return self._call("dataset_neighbors", id=id, count=count)

    @client_method
    def export(
        self,
        path: FilePath | None = None,
        *,
        format: ExportFormat | None = None,
        certificate: Mapping[str, Any] | None = None,
    ) -> Steps[bytes]:
        """Return a table of ids, metadata, labels and predictions, and write it to any `path`.

        Args:
            format: By default the suffix of `path`, or CSV.
            certificate: The options of `certify`, with `verified`, to add its `accepted` column.
        """
        suffix = Path(path or "").suffix[1:].lower()
        if format is None and suffix and suffix not in EXPORT_MEDIA_TYPES:
            reason = t"{'path':option} should end in .csv, .parquet or .xlsx."
            raise InvalidInputError.from_reason("invalid_value", reason, "path")
        operation = "export_dataset" if certificate is None else "export_certified"
        content = yield from self._call(
            operation, format=format or suffix or None, certificate=certificate
        )
        if path is not None:
            Path(path).write_bytes(content)
        return content


class Dataset(_DatasetMethods, SyncMethods):
    """A stored dataset, from `create_dataset` or `get_dataset`. Threads may share one instance."""


class AsyncDataset(_DatasetMethods, AsyncMethods):
    """As `Dataset`, with coroutine methods."""
