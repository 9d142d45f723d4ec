"""The handlers that write a dataset as a table."""

from typing import Any

import numpy as np

from api_schemas.dataset_operations import CertifiedExportRequest
from api_schemas.datasets import ExportedFile, ExportFormat, ExportRequest
from service import tables
from service.datasets.columns import locate_texts
from service.datasets.computing import certify_dataset, run_stateless
from service.datasets.rows import decode_metadata
from service.datasets.segments import read_rows
from service.datasets.snapshot import Snapshot
from service.errors import InvalidRequestError
from service.operations.limits import check_memory
from service.tables.sheet import format_cell

type Columns = dict[str, list[Any]]

_BYTES_PER_CELL = 100
_SCALAR_TYPES = ({str}, {bool}, {int}, {float}, {int, float})


def export_dataset(request: ExportRequest, snapshot: Snapshot) -> ExportedFile:
    """The ids, metadata, labels, predictions and confidence, as CSV, Parquet or a workbook."""
    head = snapshot.head
    uncertainty = "std" if head.has_values else "confidence"
    results = dict.fromkeys(("prediction", uncertainty), [None] * head.row_count)
    if head.label_count:
        fields = run_stateless("propagate", {}, snapshot)
        results = {"prediction": fields["predictions"], uncertainty: fields[uncertainty]}
    return _write_file(snapshot, results, request.format)


def export_certified(request: CertifiedExportRequest, snapshot: Snapshot) -> ExportedFile:
    """As the plain export, with a certificate's predictions, `verified` and `accepted`."""
    if (verified := request.certificate.verified) is None:
        reason = t"{'certificate':option} needs {'verified':option}."
        raise InvalidRequestError("missing_field", reason, "certificate")
    certificate: Any = certify_dataset(request.certificate, snapshot)
    accepted = set(certificate.accepted)
    results = {
        "prediction": certificate.predictions,
        "confidence": certificate.confidence,
        "verified": list(map(verified.get, snapshot.ids)),
        "accepted": [row_id in accepted for row_id in snapshot.ids],
    }
    return _write_file(snapshot, results, request.format)


def _write_file(snapshot: Snapshot, results: dict[str, Any], format: ExportFormat) -> ExportedFile:
    ids = snapshot.ids.tolist()
    trailing = {"label": list(map(snapshot.labels.get, ids))}
    for name, cells in results.items():  # a float32 array prints fewer digits than its list
        trailing[name] = cells.tolist() if getattr(cells, "ndim", 1) > 1 else cells
    columns = {"id": ids}
    stored = _read_stored_columns(snapshot)
    for name, cells in stored.items():
        if name != "id" or cells != ids:
            is_taken = name == "id" or name in trailing
            while is_taken:
                name = f"metadata.{name}"
                is_taken = name in stored or name in columns
            columns[name] = cells
    sheet, columns = tables.EmptySheet(len(ids)), columns | trailing
    if format == "csv":
        file = "".join(tables.format_csv(sheet, columns)).encode()
    else:
        file = (tables.encode_parquet if format == "parquet" else tables.encode_xlsx)(
            sheet, columns
        )
    return ExportedFile(format=format, file=file, version=snapshot.head.version)


def _read_stored_columns(snapshot: Snapshot) -> Columns:
    """Return a column for each metadata key, after the texts that the metadata does not repeat."""
    schema, row_count = snapshot.manifest.schema, snapshot.head.row_count
    if not row_count:
        return {}
    rows = read_rows(snapshot, np.arange(row_count), ("metadata", "strings"))
    metadata = decode_metadata(rows["metadata"])
    keys = dict.fromkeys(key for each in metadata for key in each)
    check_memory(_BYTES_PER_CELL * row_count * len(keys), snapshot.context.settings)
    columns = {key: _unify_types([each.get(key) for each in metadata]) for key in keys}
    text_names = [column.name for column in schema.columns if column.kind == "text"]
    for name, index in zip(text_names, locate_texts(schema), strict=True):
        name, texts = "text" if name == "texts" else name, rows["strings"][:, index].tolist()
        # An uploaded row has its text in its metadata too, and other rows may not.
        cells = columns.get(name, texts)
        if any(cell not in (None, text) for cell, text in zip(cells, texts, strict=True)):
            key = name
            while key in columns:
                key = f"metadata.{key}"
            columns[key] = columns.pop(name)
        columns = columns | {name: texts} if name in columns else {name: texts} | columns
    return columns


def _unify_types(cells: list[Any]) -> list[Any]:
    """Convert `cells` to text unless they are scalars of one type, which Parquet can hold."""
    types = set(map(type, cells)) - {type(None)}
    has_long_integer = any(type(cell) is int and abs(cell) > 2**53 for cell in cells)
    if types in _SCALAR_TYPES and not has_long_integer:
        return cells
    return [None if cell is None else format_cell(cell) for cell in cells]
