"""Content hashes, for graph ids and cache keys."""

from functools import cache
from pathlib import Path

import numpy as np
from blake3 import blake3

from solver import KeyPart

_BLOCK_BYTES = 2**22


def compute_digest(*parts: KeyPart) -> str:
    """Return 32 hexadecimal digits that depend on every part's type, shape and value."""
    hasher = blake3()
    _update_hash(hasher, parts)
    return hasher.hexdigest(length=16)


@cache
def compute_code_version(root: Path = Path(__file__).parents[1]) -> str:
    """Hash the source of the service and the solver, once per process."""
    paths = [path for name in ("service", "solver") for path in (root / name).rglob("*.py")]
    return compute_digest(*(path.read_text() for path in sorted(paths)))


def _update_hash(hasher: blake3, part: KeyPart) -> None:
    if isinstance(part, np.generic):
        part = part.item()
    if isinstance(part, tuple):
        hasher.update(b"(%d:" % len(part))
        for item in part:
            _update_hash(hasher, item)
    elif isinstance(part, np.ndarray) and not part.dtype.hasobject:
        hasher.update(f"[{part.dtype.str}{part.shape}".encode())
        rows = np.atleast_1d(part)
        # In blocks, so that an array in another memory order is never copied whole.
        step = max(_BLOCK_BYTES * len(rows) // max(rows.nbytes, 1), 1)
        for start in range(0, len(rows), step):
            hasher.update(rows[start : start + step].ravel().view(np.uint8).data)
    elif part is None or isinstance(part, str | int | float):
        hasher.update(f"={part!r};".encode())
    else:
        raise TypeError(f"a {type(part).__name__} cannot be part of a key")
