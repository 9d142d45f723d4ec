"""Progress and cooperative cancellation of one computation."""

import time
from contextlib import AbstractContextManager

from service.errors import RequestCanceledError, RequestTooLargeError
from solver import track_progress


class CancellationToken:
    """Records a computation's progress. Once canceled, it raises at the next progress report."""

    def __init__(self) -> None:
        self.stage: str | None = None
        self.fraction = 0.0
        self._is_canceled = False

    def cancel(self) -> None:
        self._is_canceled = True

    def raise_if_canceled(self) -> None:
        if self._is_canceled:
            raise RequestCanceledError

    def track(self, max_seconds: float) -> AbstractContextManager[None]:
        """Receive the solver's progress reports, and raise at the first after `max_seconds`."""
        deadline = time.monotonic() + max_seconds

        def record_progress(stage: str, fraction: float) -> None:
            self.stage = stage
            self.fraction = min(float(fraction), 1.0) if fraction > 0 else 0.0
            self.raise_if_canceled()
            if time.monotonic() > deadline:
                reason = f"The computation exceeded the limit of {max_seconds:g} seconds."
                hint = "Send a smaller problem, or raise FRACLAP_MAX_SECONDS."
                raise RequestTooLargeError("too_slow", reason, hint=hint)

        record_progress("starting", 0)
        return track_progress(record_progress)
