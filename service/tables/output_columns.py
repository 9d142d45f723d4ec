"""Recognizes the columns that an earlier run added, and names those of this run."""

import re
from collections.abc import Sequence
from itertools import count, takewhile

from service.tables.sheet import Sheet, normalize_name

_RESULT_NAME = re.compile(
    r"(prediction|confidence|std|error_bound|score|interval|novelty|accepted|verified"
    r"|top_class|top_probability)(_.+)?"
)
_UNCERTAINTY_STEMS = frozenset({"confidence", "std", "error_bound"})


def find_result_columns(names: Sequence[str]) -> list[int]:
    """Find each run of result names that starts with a prediction and has its uncertainty."""
    stems = [match[1] if (match := _RESULT_NAME.fullmatch(name)) else None for name in names]
    columns: list[int] = []
    for start, stem in enumerate(stems):
        if stem == "prediction" and not (columns and columns[-1] >= start):
            run = list(takewhile(stems.__getitem__, range(start, len(names))))
            run = [column for column in run if names[column] != "score"]  # ours have a class
            columns += run if _UNCERTAINTY_STEMS & {stems[column] for column in run} else []
    return columns


def plan_columns(sheet: Sheet, added: Sequence[str]) -> tuple[list[int], list[str]]:
    """Return the columns of `sheet` to write, and the names under which `added` follow them.

    New predictions replace earlier results, except a target, and the labels in `verified` unless
    that is added too. If another column has one of the `added` names, all get a suffix, as in `_2`.
    """
    replaced = set(find_result_columns(sheet.names) if find_result_columns(added) else ())
    if replaced:
        replaced -= set(sheet.find_columns(sheet.targets))
        replaced -= {
            i for i in replaced if sheet.names[i] == "verified" and "verified" not in added
        }
    kept = [column for column in range(len(sheet.names)) if column not in replaced]
    used = {normalize_name(sheet.names[column]) for column in kept}
    options = ([f"{name}_{n}" if n > 1 else name for name in added] for n in count(1))
    return kept, next(names for names in options if used.isdisjoint(map(normalize_name, names)))
