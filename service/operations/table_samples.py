"""The sample tables of the web page."""

from collections.abc import Callable
from dataclasses import replace

from api_schemas.tables import SampleRequest, TableText
from service import samples
from service.context import ServiceContext
from service.tables.sheet import format_cell

_GENERATORS: dict[str, Callable[[], samples.Sample]] = {
    "moons": lambda: replace(samples.make_moons(1500, noise=0.1), known_name="label"),
    "seeds": samples.make_seeds,
    "spirals": samples.make_spirals,
    "readings": samples.make_readings,
}


def run_sample_table(request: SampleRequest, context: ServiceContext) -> TableText:
    """Generate a sample table as CSV. It is the same on every call."""
    sample = _GENERATORS[request.name]()
    columns = [[name, *column.tolist()] for name, column in sample.to_columns().items()]
    if request.name == "seeds":
        columns.insert(0, ["seed", *(f"S-{row + 1:04}" for row in range(len(sample.points)))])
    lines = (",".join(map(format_cell, row)) + "\n" for row in zip(*columns, strict=True))
    return TableText(text="".join(lines))
