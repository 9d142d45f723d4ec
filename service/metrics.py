"""The Prometheus metrics of this process."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("fraclap_requests", "Requests answered.", ["method", "route", "status"])
REQUEST_SECONDS = Histogram(
    "fraclap_request_seconds",
    "Time from a request's first byte to its response's last.",
    ["route"],
    buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
)
CACHE_FILLS = Counter(
    "fraclap_cache_fills",
    "Misses of the in-process cache, by source of the result: shared or computed.",
    ["kind", "source"],
)
MEMORY_CACHE_BYTES = Gauge("fraclap_memory_cache_bytes", "Size of the in-process cache.")
RUNNING = Gauge("fraclap_running", "Computations running in this process.", ["lane"])
WAITING = Gauge("fraclap_waiting", "Computations waiting in this process.", ["lane"])
RESERVED_BYTES = Gauge("fraclap_reserved_bytes", "Memory reserved for requests.", ["use"])
JOBS_QUEUED = Gauge("fraclap_jobs_queued", "Jobs that wait for a worker, in the whole deployment.")
WORKERS = Gauge("fraclap_workers", "Live workers, in the whole deployment.")
