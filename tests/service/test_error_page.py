"""docs/errors.md lists exactly the codes that the source uses."""

import ast
import re
from collections import defaultdict
from pathlib import Path

from service import errors

ROOT = Path(__file__).parents[2]
SECTIONS = (ROOT / "docs" / "errors.md").read_text().partition("## Warning codes")[::2]
# The statuses of the solver's errors, and of the errors that validators and table readers raise.
OTHER_STATUSES = {"TooLargeError": 413}
DEFAULT_STATUS = 422


def find_code_literals(node):
    """Yield the identifiers that an expression such as `"a" if condition else "b"` can give."""
    if isinstance(node, ast.IfExp):
        yield from find_code_literals(node.body)
        yield from find_code_literals(node.orelse)
    elif isinstance(node, ast.Constant) and re.fullmatch("[a-z]+(_[a-z]+)*", str(node.value)):
        yield node.value


def find_codes(scope):
    """Yield (constructor, code) for the calls in a top-level function, class or statement."""
    nodes = list(ast.walk(scope))
    assigned = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "code"
    ]
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = ast.unparse(call.func).rpartition(".")[2]
        name = scope.name if name == "__init__" else name
        if not re.fullmatch(r"\w*(Error|Warning)(Detail)?|make_(\w*error(_detail)?|warning)", name):
            continue
        if name == "make_no_effect_error":  # its first argument is a field, and its code is fixed
            continue
        for argument in [*call.args[:1], *(k.value for k in call.keywords if k.arg == "code")]:
            for value in assigned if ast.unparse(argument) == "code" else [argument]:
                yield from ((name, code) for code in find_code_literals(value))


def scan_source():
    """Return the statuses of each error code, and the warning codes."""
    statuses, warnings = defaultdict(set), set()
    for package in ("api_schemas", "service", "solver"):
        for path in (ROOT / package).rglob("*.py"):
            for scope in ast.parse(path.read_text()).body:
                for name, code in find_codes(scope):
                    if "warning" in name.lower():
                        warnings.add(code)
                    elif hasattr(error_class := getattr(errors, name, None), "status"):
                        statuses[code].add(error_class.status)
                    elif name != "PydanticKnownError":
                        statuses[code].add(OTHER_STATUSES.get(name, DEFAULT_STATUS))
    return statuses, warnings


def test_page_lists_every_error_code_with_its_status():
    rows = re.findall(r"^\| `(\w+)` \| (\d{3}) \| \S", SECTIONS[0], re.MULTILINE)
    expected = [(code, str(s)) for code, statuses in scan_source()[0].items() for s in statuses]
    assert sorted(rows) == sorted(expected)


def test_page_lists_every_warning_code():
    rows = re.findall(r"^\| `(\w+)` \| \S", SECTIONS[1], re.MULTILINE)
    assert sorted(rows) == sorted(scan_source()[1])
