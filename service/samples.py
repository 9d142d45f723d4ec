"""Generated data sets, for `fraclap.samples` and /v1/tables/sample. Imports only numpy."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    points: np.ndarray
    known: np.ndarray
    """Classes with None for unlabeled points, or values with NaN for unmeasured points."""
    truth: np.ndarray
    """The correct class or noise-free value of every point."""
    point_names: list[str]
    known_name: str

    def to_columns(self) -> dict[str, np.ndarray]:
        """Return the features and the known targets, by column name."""
        features = dict(zip(self.point_names, self.points.T, strict=True))
        return features | {self.known_name: self.known}


def make_moons(size: int = 150, seed: int = 0, noise: float = 0.05) -> Sample:
    """Two interlocking half circles, with two labels on each."""
    rng = np.random.default_rng(seed)
    side = np.arange(size) % 2
    angle = np.empty(size)
    for mask in (side == 0, side == 1):  # evenly spaced, so that neither moon has a gap
        angle[mask] = rng.permutation(np.linspace(0, np.pi, mask.sum()))
    upper = np.column_stack([np.cos(angle), np.sin(angle)])
    points = np.where(side[:, None], [1, 0.4] - upper, upper) + rng.normal(0, noise, (size, 2))
    truth = np.array(["upper", "lower"], dtype=object)[side]
    return Sample(points.round(3), _label_first(truth, 4), truth, ["x", "y"], "moon")


def make_embeddings(size: int = 2000, seed: int = 0) -> Sample:
    """Overlapping topics of unequal size in 64 dimensions, with the first ten points labeled."""
    rng = np.random.default_rng(seed)
    topics = np.array(["billing", "delivery", "login", "refund", "warranty"], dtype=object)
    cluster = rng.choice(15, size, p=np.repeat([0.35, 0.25, 0.2, 0.12, 0.08], 3) / 3)
    latent = rng.normal(0, 1.3, (15, 10))[cluster] + rng.normal(0, 0.8, (size, 10))
    points = latent @ rng.normal(0, 0.3, (10, 64)) + rng.normal(0, 0.3, (size, 64))
    names, truth = [f"e{axis}" for axis in range(64)], topics[cluster // 3]
    return Sample(points.round(4), _label_first(truth, 10), truth, names, "topic")


def make_spirals(size: int = 70_000, seed: int = 0) -> Sample:
    """Four spiral arms, with five labels on each."""
    rng, arm = np.random.default_rng(seed), np.arange(size) % 4
    radii = np.sqrt(rng.uniform(0.02, 1, size))
    positions = radii * np.exp(1j * (4.5 * radii - arm * np.pi / 2))
    points = np.column_stack([positions.real, positions.imag]) + rng.normal(0, 0.055, (size, 2))
    truth = np.array(["north", "east", "south", "west"], dtype=object)[arm]
    return Sample(points.round(4), _label_first(truth, 20), truth, ["x", "y"], "label")


def make_seeds(size: int = 4000, seed: int = 0) -> Sample:
    """Five curved clusters in eight dimensions, with six labels each. The first label is wrong."""
    rng, species = np.random.default_rng(seed), np.arange(size) % 5
    centers, tangents, curvatures = rng.normal(0, 1, (3, 5, 8))[:, species]
    growth = rng.uniform(-1.3, 1.3, (size, 1))
    points = 8 + centers + growth * tangents + growth**2 * curvatures / 2
    points += rng.normal(0, 0.55, points.shape)
    truth = np.array(["barley", "millet", "oat", "rye", "wheat"], dtype=object)[species]
    known = _label_first(truth, 30)
    known[0] = "rye"
    names = ["length", "width", "depth", "mass", "gloss", "hue", "groove", "husk"]
    return Sample(points.round(4), known, truth, names, "species")


def make_wave(size: int = 120, seed: int = 0) -> Sample:
    """Noisy values of a damped wave, with an unmeasured interval."""
    time = np.linspace(0, 10, size).round(3)
    truth = np.exp(-time / 6) * np.sin(1.5 * time)
    known = (truth + np.random.default_rng(seed).normal(0, 0.05, size)).round(3)
    known[(time > 5.5) & (time < 7)] = np.nan
    return Sample(time[:, None], known, truth, ["time"], "height")


def make_readings(size: int = 160, seed: int = 0) -> Sample:
    """Noisy values of a daily cycle at irregular times, with an unmeasured interval."""
    rng = np.random.default_rng(seed)
    hours = np.sort(rng.uniform(0, 48, size))
    truth = 14 - 5 * np.cos((hours - 4) * np.pi / 12) + 1.2 * np.sin(hours / 1.9) + hours / 16
    known = (truth + rng.normal(0, 0.6, size)).round(2)
    known[(hours > 27) & (hours < 33)] = np.nan
    return Sample(hours.round(4)[:, None], known, truth, ["hour"], "temperature")


def _label_first(truth: np.ndarray, count: int) -> np.ndarray:
    return np.where(np.arange(len(truth)) < count, truth, np.array(None))
