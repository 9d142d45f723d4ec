"""The handlers that create, read, list and delete datasets."""

from contextlib import suppress

import msgspec

from api_schemas.dataset_operations import NoContent
from api_schemas.datasets import (
    NAME_PATTERN,
    CreateDatasetRequest,
    CreatedDataset,
    DatasetInfo,
    DatasetPage,
    ListDatasetsRequest,
    OnDataset,
)
from service.context import ServiceContext
from service.datasets.records import Head, generate_id
from service.datasets.snapshot import Snapshot, describe_dataset, make_not_found_error
from service.errors import ConflictError, InvalidRequestError, NotFoundError
from service.storage.dataset_store import Commit


def create_dataset(request: CreateDatasetRequest, context: ServiceContext) -> CreatedDataset:
    """Create an empty dataset, unless it exists with the same graph options."""
    name, options = request._name, request.get_explicit_options()
    new_head = Head(id=generate_id(), options=options)
    head = None
    while head is None:
        with suppress(NotFoundError):
            head = Snapshot(name, context).head
        if not head and context.datasets.commit(Commit(name, None, msgspec.json.encode(new_head))):
            head = new_head
    if head.options != options:
        reason = (
            f"The dataset exists with the options {msgspec.json.encode(head.options).decode()}."
        )
        hint = "Send those options, choose another name, or delete it."
        raise ConflictError("dataset_exists", reason, "name", hint=hint)
    context.datasets.flush()
    return CreatedDataset(**dict(describe_dataset(name, head)), created=head is new_head)


def get_dataset(request: OnDataset, context: ServiceContext) -> DatasetInfo:
    """A dataset's options, counts, classes and version."""
    return describe_dataset(request._name, Snapshot(request._name, context).head)


def list_datasets(request: ListDatasetsRequest, context: ServiceContext) -> DatasetPage:
    """The datasets in the order of their names, a page at a time."""
    limit, cursor = request.limit, request.cursor
    if cursor is not None and not NAME_PATTERN.fullmatch(cursor):
        raise make_cursor_error()
    names, datasets = context.datasets.list_names(cursor or "", limit + 1), []
    for name in names[:limit]:
        with suppress(NotFoundError, ConflictError):  # one bad dataset must not hide the others
            datasets.append(describe_dataset(name, Snapshot(name, context).head))
    return DatasetPage(datasets=datasets, next_cursor=names[limit - 1] if names[limit:] else None)


def make_cursor_error() -> InvalidRequestError:
    reason = t"{'cursor':option} should be the next_cursor of an earlier page."
    return InvalidRequestError("invalid_cursor", reason, "cursor")


def delete_dataset(request: OnDataset, context: ServiceContext) -> NoContent:
    """Remove a dataset, its labels and their history from the store and from every cache."""
    owner = None
    with suppress(ConflictError):  # a corrupt head must not prevent the deletion
        owner = Snapshot(request._name, context).head.id
        context.purger.purge(owner)  # first, so that the caller can retry if it fails
    if not context.datasets.delete(request._name):
        raise make_not_found_error(request._name)
    if owner:
        context.purger.purge(owner)
    context.datasets.flush(erase=True)
    return NoContent()
