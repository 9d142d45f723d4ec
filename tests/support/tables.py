"""Generated tables with the column types and the gaps of real ones."""

import numpy as np
import pandas as pd


def make_passengers(row_count=240, labeled_count=30, seed=0):
    """Return a frame and its true classes, which follow from two categories and not the numbers."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "passenger_id": rng.permutation(row_count) + 5000,
            "sex": rng.choice(["female", "male"], row_count),
            "deck": rng.choice(["upper", "middle", "lower"], row_count),
            "age": np.where(rng.random(row_count) < 0.1, np.nan, rng.integers(1, 80, row_count)),
            "boarded": pd.Timestamp("2020-04-01")
            + pd.to_timedelta(rng.integers(0, 99, row_count), "D"),
            "ticket": [f"T{number}" for number in rng.permutation(row_count)],
        }
    )
    truth = np.where((frame["sex"] == "female") & (frame["deck"] != "lower"), "saved", "lost")
    return frame.assign(
        outcome=[*truth[:labeled_count], *[None] * (row_count - labeled_count)]
    ), truth


def make_two_groups(row_count=120, seed=0):
    """Return a frame whose column `u` separates the classes and `v` does not, and the classes."""
    rng, truth = np.random.default_rng(seed), np.arange(row_count) % 2
    noise = rng.normal(0, 0.4, (2, row_count))
    return pd.DataFrame({"u": 5 * truth + noise[0], "v": noise[1]}), truth
