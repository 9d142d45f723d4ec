"""The methods that are defined once for `Client`, `AsyncClient` and `LocalClient`."""

import os
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import urlencode

from api_schemas import wire
from api_schemas.datasets import DatasetInfo
from api_schemas.graph import GraphInfo
from api_schemas.kernel_regression import KernelRegressionResponse
from api_schemas.labeling import AuditResponse, NearestRowsResponse
from api_schemas.projection import ProjectionResponse
from api_schemas.spectrum import SpectrumResponse, SweepResponse
from api_schemas.tables import TableColumns, TablePoints, TableText
from fraclap.client import options as keywords
from fraclap.client.conversion import Fields, convert_arguments
from fraclap.client.dataset import Dataset
from fraclap.client.dataset_options import CreateDatasetOptions
from fraclap.client.errors import FraclapWarning, NotFoundError
from fraclap.client.results import Certificate, Propagation, Suggestions
from fraclap.client.steps import FilePath, Steps, SyncMethods, client_method

INFORMATIONAL_CODES = ("columns_used", "standardized")  # they describe a default, not a problem
_PACKAGE_PREFIX = os.path.dirname(os.path.dirname(__file__)) + os.sep


class BaseClient(SyncMethods, ABC):
    """In every method, `points` is an array, a data frame, a sparse matrix (a square one is
    an adjacency matrix), or a stored graph or its id. `options` are the request's other fields.
    """

    _dataset_type: Any = Dataset

    @client_method
    def propagate(
        self, points: Any = None, labels: Any = None, **options: Unpack[keywords.PropagateOptions]
    ) -> Steps[Propagation]:
        """Label every point from a few `labels`, or from real `values`. None or NaN is unknown."""
        return self._compute("propagate", points=points, labels=labels, **options)

    @client_method
    def suggest(
        self, points: Any = None, labels: Any = None, **options: Unpack[keywords.SuggestOptions]
    ) -> Steps[Suggestions]:
        """Select the `count` most informative points to label next. `labels` may be empty."""
        return self._compute("suggest", points=points, labels=labels, **options)

    @client_method
    def audit(
        self, points: Any = None, labels: Any = None, **options: Unpack[keywords.LabelingOptions]
    ) -> Steps[AuditResponse]:
        """Find the labels that disagree with their prediction from the other labels."""
        return self._compute("audit", points=points, labels=labels, **options)

    @client_method
    def certify(
        self, points: Any = None, labels: Any = None, **options: Unpack[keywords.CertifyOptions]
    ) -> Steps[Certificate]:
        """Draw a `sample` to label or, given its `verified` classes, list the rows to accept."""
        return self._compute("certify", points=points, labels=labels, **options)

    @client_method
    def sweep(
        self, points: Any = None, labels: Any = None, **options: Unpack[keywords.SweepOptions]
    ) -> Steps[SweepResponse]:
        """Evaluate every pair from the lists `s` and `epsilon`, and recommend one."""
        return self._compute("sweep", points=points, labels=labels, **options)

    @client_method
    def spectrum(
        self, points: Any = None, **options: Unpack[keywords.SpectrumOptions]
    ) -> Steps[SpectrumResponse]:
        """Compute the `count` lowest eigenvalues of the graph Laplacian."""
        return self._compute("spectrum", points=points, **options)

    @client_method
    def kernel_regression(
        self, points: Any = None, values: Any = None, **options: Unpack[keywords.RegressionOptions]
    ) -> Steps[KernelRegressionResponse]:
        """Fit noisy `values`, and predict with error bounds at `points` or at `queries`."""
        return self._compute("kernel_regression", points=points, values=values, **options)

    @client_method
    def projection(
        self, points: Any = None, **options: Unpack[keywords.ProjectionOptions]
    ) -> Steps[ProjectionResponse]:
        """Project `points` to two dimensions, for plotting."""
        return self._compute("projection", points=points, **options)

    @client_method
    def neighbors(
        self, points: Any = None, **options: Unpack[keywords.NeighborsOptions]
    ) -> Steps[NearestRowsResponse]:
        """List the rows of `candidates` that are nearest to the row `index`."""
        return self._compute("neighbors", points=points, **options)

    @client_method
    def table_columns(
        self, path: FilePath, **options: Unpack[keywords.FileOptions]
    ) -> Steps[TableColumns]:
        """List the columns of a CSV or TSV file, and infer the target column."""
        return self._compute("table_columns", file=Path(path).read_bytes(), **options)

    @client_method
    def read_table(
        self, path: FilePath, **options: Unpack[keywords.ReadTableOptions]
    ) -> Steps[TablePoints]:
        """Read the file's features as points, and its column `target` as labels or values."""
        return self._compute("read_table", file=Path(path).read_bytes(), **options)

    @client_method
    def write_table(
        self, path: FilePath, **options: Unpack[keywords.WriteTableOptions]
    ) -> Steps[TableText]:
        """Return the file's text with the `added` columns and `edits`. The file is not modified."""
        return self._compute("write_table", file=Path(path).read_bytes(), **options)

    @client_method
    def sample_table(self, name: str) -> Steps[TableText]:
        """Generate one of the web page's sample tables, as CSV."""
        return self._compute("sample_table", name=name)

    @client_method
    def create_graph(
        self, points: Any = None, **options: Unpack[keywords.CreateGraphOptions]
    ) -> Steps[GraphInfo]:
        """Store a graph, which the other methods then accept as `points`."""
        return self._compute("create_graph", points=points, **options)

    @client_method
    def upload_graph(
        self, path: FilePath, **options: Unpack[keywords.UploadOptions]
    ) -> Steps[GraphInfo]:
        """Store the graph of the rows of a CSV, TSV or .npy file."""
        body = Path(path).read_bytes()
        media_type = wire.NPY if body.startswith(b"\x93NUMPY") else "text/csv"
        query = urlencode([item for item in options.items() if item[1] is not None], doseq=True)
        return self._call("upload_graph", {"media_type": media_type, "query": query, "body": body})

    @client_method
    def graph(self, graph: GraphInfo | str) -> Steps[GraphInfo]:
        """Return the options and diagnostics of a stored graph."""
        return self._call("get_graph", {"id": get_id(graph)})

    @client_method
    def graphs(self, page_size: int = 1000) -> Steps[list[GraphInfo]]:
        """Return all stored graphs. An HTTP client fetches `page_size` in each request."""
        return self._call("list_graphs", {"limit": page_size})

    @client_method
    def delete_graph(self, graph: GraphInfo | str) -> Steps[None]:
        """Delete a stored graph."""
        return self._call("delete_graph", {"id": get_id(graph)})

    @client_method
    def create_dataset(self, name: str, **options: Unpack[CreateDatasetOptions]) -> Steps[Dataset]:
        """Create a dataset with these graph `options`, or open it if it exists with the same."""
        dataset = self._dataset_type(self, name)
        yield from self._call_dataset("create_dataset", name, convert_arguments(options))
        return dataset

    @client_method
    def get_dataset(self, name: str) -> Steps[Dataset]:
        """Open a dataset that exists."""
        dataset = self._dataset_type(self, name)
        yield from self._call_dataset("get_dataset", name, {})
        return dataset

    @client_method
    def list_datasets(self, page_size: int = 1000) -> Steps[list[DatasetInfo]]:
        """Return all datasets in the order of their names, fetching `page_size` at a time."""
        datasets, fields = [], {"limit": page_size}
        while True:
            page = yield from self._call_dataset("list_datasets", None, fields)
            datasets += page.datasets
            if page.next_cursor is None:
                return datasets
            fields["cursor"] = page.next_cursor

    @abstractmethod
    def _call_dataset(self, operation: str, name: str | None, fields: Fields) -> Steps[Any]:
        """Run one of `DATASET_OPERATION_SCHEMAS`. An export returns the bytes of its file."""

    def _compute(self, operation: str, /, **arguments: Any) -> Steps[Any]:
        return self._call(operation, convert_arguments(arguments))

    @abstractmethod
    def _call(self, operation: str, fields: Fields) -> Any:
        """Return the argument of `_run` for one of `OPERATION_SCHEMAS`, or for `upload_graph`,
        `get_graph`, `list_graphs` or `delete_graph`.
        """


def get_id(resource: Any) -> str:
    """Return the id of a graph or a job, which may be given as its id."""
    resource_id = resource if isinstance(resource, str) else resource.id
    if not resource_id.strip("."):  # in a URL, it would address the collection or its parent
        raise NotFoundError("The id is empty or consists of dots.", "not_found")
    return resource_id


def emit_warnings[R](result: R) -> R:
    """Issue the diagnostic warnings of `result` at the caller's line, and return `result`."""
    for warning in getattr(getattr(result, "diagnostics", None) or result, "warnings", None) or ():
        if warning.code not in INFORMATIONAL_CODES:
            warnings.warn(warning.message, FraclapWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))
    return result
