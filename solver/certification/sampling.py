"""Draws the sample that a certificate is computed from."""

import hashlib

import numpy as np

from solver.common.errors import InvalidInputError


def draw_sample(unlabeled_rows: np.ndarray, sample_size: int, seed: int) -> np.ndarray:
    """Return a uniform sample of the ascending `unlabeled_rows`, without replacement, ascending.

    A larger sample contains the smaller one. The rows are hashed into the seed: otherwise, moving
    the errors of one sample to the labels would leave its correct rows in the next. The raw PCG64
    stream is used because, unlike `Generator.choice`, it is stable across NumPy versions.
    """
    if sample_size > (row_count := len(unlabeled_rows)):
        reason = (
            t"{'sample_size':option} is {sample_size:,}, but only {row_count:,} rows are unlabeled."
        )
        hint = "Lower it, or label the remaining rows." if row_count else "Nothing needs a label."
        raise InvalidInputError("sample_too_large", reason, "sample_size", hint=hint)
    digest = hashlib.sha256(unlabeled_rows.astype("<i8").tobytes()).digest()
    keys = np.random.PCG64([seed, int.from_bytes(digest)]).random_raw(row_count)
    return np.sort(unlabeled_rows[keys.argsort(kind="stable")[:sample_size]])
