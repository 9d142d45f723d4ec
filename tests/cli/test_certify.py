"""The two runs of `fraclap certify`."""

import numpy as np
import pandas as pd
import pytest

COMMAND = "certify data.csv --label-column side --sample-size 100 --precision 0.9"
TRUTH = np.array(["left", "right"] * 150)


@pytest.fixture
def sample(fraclap):
    """Return the first run's output with its labels filled in. The data has a `row` of its own."""
    x = np.random.default_rng(0).normal(size=(2, 300)) + 6 * (TRUTH == "right")
    side = np.where(np.arange(300) < 10, TRUTH, "")
    pd.DataFrame({"row": range(300), "x": x[0], "y": x[1], "side": side}).to_csv(
        "data.csv", index=False
    )
    assert "--verified" in fraclap(f"{COMMAND} --output sample.csv").stderr
    frame = pd.read_csv("sample.csv")
    assert frame["side"].isna().all()
    return frame.assign(side=TRUTH[frame["row"]])


def test_second_run_reads_reordered_sample(fraclap, sample):
    sample[::-1].to_csv("sample.csv", index=False)
    result = fraclap(f"{COMMAND} --verified sample.csv")
    assert result.get_column("accepted") == ["False"] * 10 + ["True"] * 290
    assert result.get_column("prediction") == TRUTH.tolist()
    assert np.flatnonzero(result.get_column("verified")).tolist() == sample["row"].tolist()
    assert "Accepted 290 of 290" in result.stderr


def test_incomplete_or_repeated_sample_is_rejected(fraclap, sample):
    sample.assign(side=sample["side"][1:]).to_csv("incomplete.csv", index=False)
    result = fraclap(f"{COMMAND} --verified incomplete.csv")
    assert result.exit_code == 2
    assert f"row {sample['row_2'][0]}: The sampled row has no class" in result.stderr
    pd.concat([sample, sample[:1]]).to_csv("repeated.csv", index=False)
    assert "Row 102" in fraclap(f"{COMMAND} --verified repeated.csv").stderr
