"""JSON log lines on standard error. They never contain request data."""

import logging
import sys
import traceback

import msgspec
import structlog

from service.errors import ServiceError, as_service_error

log = structlog.get_logger()


def configure_logging() -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.JSONRenderer(
                lambda event, default: msgspec.json.encode(event, enc_hook=default)
            ),
        ],
        logger_factory=structlog.BytesLoggerFactory(sys.stderr.buffer),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_ForwardingHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def log_and_convert_error(error: BaseException, **context: str | None) -> ServiceError:
    """Convert `error` for the caller. Log an unexpected one by type and traceback, not text."""
    converted = as_service_error(error)
    if converted.status == 500 and converted is not error:
        log.error("internal_error", **_format_traceback(error), **context)
    # An error's frames can hold gigabytes, in a cycle that would wait for the garbage collector.
    cause: BaseException | None = error
    while cause is not None:
        traceback.clear_frames(cause.__traceback__)
        cause = cause.__context__
    return converted


def _format_traceback(error: BaseException) -> dict[str, object]:
    frames = traceback.extract_tb(error.__traceback__)
    locations = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    return {"error": type(error).__name__, "traceback": locations}


class _ForwardingHandler(logging.Handler):
    """Forwards the records of the standard `logging` module to structlog."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        details = _format_traceback(error) if error else {}
        log.log(record.levelno, record.getMessage(), source=record.name, **details)
