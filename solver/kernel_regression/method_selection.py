"""Chooses between the Nyström and the local method, from the points, the kernel and λ alone.

The choice never depends on the values directly, so it preserves a certificate.
"""

from functools import partial

import numpy as np

from solver.common.cache import Cache, CacheKind
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.patches import PatchLayout, PatchSize
from solver.kernel_regression.pivoted_cholesky import RANKS, Landmarks, select_landmarks

LOW_RANK = 480  # up to here, the Nyström method is cheap enough not to consider another
MAX_SINGLE_PATCH_ROWS = 5000
LARGE_PATCH_SIZES = (3072, 1536)  # for dimensions in which small patches do not converge
MAX_SCREENED_DIMENSION = (
    3  # above it, accuracy grows too slowly with the size to detect convergence
)
MAX_PATCH_WORK = 1e11  # rows times patch size²


class MethodSelector:
    """Computes the landmarks and patches of the shuffled `points`, each at most once."""

    def __init__(self, points: np.ndarray, cache: Cache) -> None:
        self.points, self.cache = points, cache
        self._layouts: dict[tuple[float, ...], PatchLayout] = {}
        self._landmarks: dict[tuple[Kernel, float, int], Landmarks] = {}

    def get_layout(self, kernel: Kernel) -> PatchLayout:
        """Kernels whose length scales are proportional share a layout."""
        ratios = tuple(np.round(np.log(kernel.scales) - np.log(kernel.scales[0]), 6))
        if ratios not in self._layouts:
            self._layouts[ratios] = PatchLayout(np.array(kernel.scales), self.points)
        return self._layouts[ratios]

    def get_landmarks(
        self, kernel: Kernel, regularization: float, max_rank: int = RANKS[-1]
    ) -> Landmarks:
        """Return landmarks of the lowest sufficient rank, or of `max_rank`."""
        if max_rank > LOW_RANK:
            low_rank = self.get_landmarks(kernel, regularization, LOW_RANK)
            if len(low_rank.points) < LOW_RANK:
                return low_rank
        if (name := (kernel, regularization, max_rank)) not in self._landmarks:
            select = partial(select_landmarks, kernel, self.points, regularization, max_rank)
            key = (kernel.key, self.points, regularization, max_rank)
            self._landmarks[name] = self.cache.get(CacheKind.LANDMARKS, key, Landmarks, select)
        return self._landmarks[name]

    def get_patch_size(self, kernel: Kernel, regularization: float) -> PatchSize:
        def select_size() -> PatchSize:
            return self.get_layout(kernel).select_size(kernel, len(self.points) * regularization)

        key = ("patch size", kernel.key, self.points, regularization)
        return self.cache.get(CacheKind.LANDMARKS, key, PatchSize, select_size)

    def select_patch_size(self, kernel: Kernel, regularization: float) -> int | None:
        """Return the rows per patch of the local method, or None for the Nyström method."""
        count = len(self.points)
        if self.get_landmarks(kernel, regularization, LOW_RANK).is_sufficient(regularization):
            return None
        patch = self.get_patch_size(kernel, regularization)
        mean_leverage = patch.variance / (patch.variance + count * regularization + 1e-300)
        sizes = [size for size in LARGE_PATCH_SIZES if count * size**2 <= MAX_PATCH_WORK]
        is_reliable = self.points.shape[1] <= MAX_SCREENED_DIMENSION or not sizes
        if is_reliable and patch.is_converged and count * mean_leverage > LOW_RANK:
            return patch.row_count
        landmarks = self.get_landmarks(kernel, regularization)
        if landmarks.is_sufficient(regularization):
            return None
        if count <= MAX_SINGLE_PATCH_ROWS:
            return count
        size, variance = patch.row_count, patch.variance
        if sizes:
            size, layout = sizes[0], self.get_layout(kernel)
            variance = layout.measure_variance(kernel, size, count * regularization, probe_count=2)
        # The low rank's variance is its truncation error, plus up to λ per feature from the noise.
        low_rank_variance = landmarks.residual + regularization * len(landmarks.points) / 2
        return size if variance < low_rank_variance else None
