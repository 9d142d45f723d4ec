import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from api_schemas.errors import describe_validation_error
from api_schemas.operations import OPERATION_SCHEMAS
from service.errors import InvalidSettingError
from service.settings import read_settings

VALID_REQUESTS = {
    "propagate": {"points": [0, 1], "labels": ["a", "b"]},
    "kernel_regression": {"points": [0, 1, 2], "values": [0, 1, 0]},
}


def get_error(operation, fields):
    with pytest.raises(ValidationError) as raised:
        OPERATION_SCHEMAS[operation].request.model_validate(VALID_REQUESTS[operation] | fields)
    return describe_validation_error(raised.value)


def list_options(error):
    return [part.target for part in error.parts if getattr(part, "kind", None) == "option"]


@pytest.mark.parametrize(
    ("fields", "code", "message"),
    [
        ({"s": -1}, "invalid_value", '`s` should be greater than 0 or "auto".'),
        ({"s": "secret"}, "invalid_value", '`s` should be a number or "auto".'),
        ({"s": np.nan}, "not_finite", '`s` should be a finite number or "auto".'),
        ({"neighbors": 1.5}, "invalid_value", "`neighbors` should be an integer."),
        ({"scores": 1}, "invalid_value", "`scores` should be a boolean."),
        (
            {"class_priors": {"secret": -1}},
            "invalid_value",
            '`class_priors` should be "balanced" or greater than or equal to 0.',
        ),
    ],
)
def test_message_states_requirement_without_the_value(fields, code, message):
    error = get_error("propagate", fields)
    assert (error.code, [error.field], error.message) == (code, list(fields), message)
    assert list_options(error) == list(fields)


@pytest.mark.parametrize(
    ("fields", "code", "row", "column"),
    [
        ({"period": [1, 0]}, "invalid_value", 1, None),
        ({"points": [[1], []]}, "invalid_array", 1, None),
        ({"points": [[1], 2]}, "invalid_array", 1, None),
        ({"points": [[1, 2], [3, "x"]]}, "invalid_array", 1, 1),
        ({"points": [0, np.nan]}, "not_finite", 1, None),
        ({"points": np.array([[0, 1, 2], [3, 4, np.inf]])}, "not_finite", 1, 2),
    ],
)
def test_invalid_entry_has_row_and_column(fields, code, row, column):
    error = get_error("propagate", fields)
    assert (error.code, [error.field], error.row, error.column) == (code, list(fields), row, column)


BOX = {"kind": "box_average", "lower": [0], "upper": [1]}


@pytest.mark.parametrize(
    ("fields", "code", "path"),
    [
        ({"kernel": {"nmae": "gaussian"}}, "unknown_field", "kernel.nmae"),
        ({"functionals": [BOX | {"uper": 1}]}, "unknown_field", "functionals.0.uper"),
        ({"filter": {"lambda": 0}}, "invalid_value", "filter.lambda"),
        ({"domain": {"lower": [[], [1]], "upper": [1]}}, "invalid_array", "domain.lower"),
        ({"functionals": [BOX, {"kind": "slope"}]}, "invalid_value", "functionals.1"),
        ({"functionals": [BOX | {"lower": "x"}]}, "invalid_array", "functionals.0.lower"),
        ({"operator": {"name": "matrix"}}, "invalid_value", "operator.matrix"),
        (
            {"functionals": [{"kind": "points", "points": [np.nan], "weights": [1]}]},
            "not_finite",
            "functionals.0.points",
        ),
        (
            {"functionals": [{"kind": "sum", "weights": [1], "terms": [BOX | {"upper": []}]}]},
            "invalid_array",
            "functionals.0.terms.0.upper",
        ),
    ],
)
def test_nested_error_references_its_path(fields, code, path):
    error = get_error("kernel_regression", fields)
    assert (error.code, [error.field], list_options(error)) == (code, list(fields), [path])


def test_misspelled_field_is_reported_before_missing_field():
    with pytest.raises(ValidationError) as raised:
        OPERATION_SCHEMAS["kernel_regression"].request.model_validate({"valeus": [1]})
    error = describe_validation_error(raised.value)
    assert (error.code, error.field) == ("unknown_field", "valeus")
    assert error.hint in error.message


def test_invalid_settings_are_named_without_their_values(monkeypatch):
    monkeypatch.setenv("FRACLAP_REDIS_URL", "http://user:secret@host")
    monkeypatch.setenv("FRACLAP_CACHE_BYTES", "secret")
    monkeypatch.setenv("FRACLAP_MAX_POINTS", "0")
    with pytest.raises(InvalidSettingError) as raised:
        read_settings()
    assert raised.value.code == "invalid_setting"
    assert raised.value.message == (
        "FRACLAP_REDIS_URL should be a URL with the scheme redis://, rediss:// or unix://. "
        "FRACLAP_CACHE_BYTES should be a size, such as 4GiB. "
        "FRACLAP_MAX_POINTS should be greater than 0."
    )


def test_settings_do_not_import_server_libraries():
    script = "import sys, service.settings as s; s.read_settings(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"fastapi", "redis", "starlette", "uvicorn"}.isdisjoint(modules)
