"""The dependencies of an operation: settings, stores and cache."""

from dataclasses import dataclass, field

lazy from redis import Redis

from service.cache.memory import MemoryCache
from service.cache.protocol import SharedCache
from service.cache.purge import CachePurger
from service.cache.sizing import LongLived
from service.cache.tiered import TieredCache
from service.hashing import compute_code_version
from service.settings import Settings, read_settings
from service.storage.dataset_store import DatasetStore, MemoryDatasetStore
from service.storage.graph_store import GraphStore, MemoryGraphStore
lazy from service.cache.disk import DiskCache
lazy from service.cache.redis import RedisCache
lazy from service.storage.disk_graph_store import DiskGraphStore
lazy from service.storage.redis_client import connect_redis
lazy from service.storage.redis_dataset_store import RedisDatasetStore
lazy from service.storage.redis_graph_store import RedisGraphStore
lazy from service.storage.sqlite_dataset_store import SqliteDatasetStore

type _StateStore = Redis  # an alias, because `dataclass` would resolve the lazy import


@dataclass(frozen=True)
class ServiceContext(LongLived):
    settings: Settings
    graphs: GraphStore
    memory_cache: MemoryCache
    purger: CachePurger
    shared_cache: SharedCache | None = None
    code_version: str = ""
    """Part of every cache key, so that another version of the code never supplies a result."""
    redis: _StateStore | None = None
    """The state store. None in embedded mode."""
    datasets: DatasetStore = field(default_factory=MemoryDatasetStore)

    def open_cache(self, owner: str | None = None) -> TieredCache:
        """Return a view of the cache that records the hits and misses of one request.

        `owner` is a digest. `purger.purge(owner)` removes all that was cached through the view.
        """
        return TieredCache(
            self.memory_cache, self.shared_cache, self.purger, self.code_version, owner
        )


def open_context(settings: Settings) -> ServiceContext:
    """Open the store and the cache: in Redis if `settings` has a URL, else in `data_dir`."""
    url = settings.redis_url
    redis = connect_redis(url) if url else None
    graphs = RedisGraphStore(redis) if redis else DiskGraphStore(settings.data_dir / "graphs")
    database = settings.data_dir / "datasets.sqlite3"
    datasets = RedisDatasetStore(redis) if redis else SqliteDatasetStore(database)
    shared_cache: SharedCache
    if cache_url := settings.cache_url or settings.redis_url:
        shared_cache = RedisCache(
            redis if redis and cache_url == url else connect_redis(cache_url),
            int(settings.cache_bytes),
            max_memory_fraction=0.4 if cache_url == settings.redis_url else 0.8,
            # A lock that expires early costs only a repeated computation, so its lease is short.
            lease_seconds=settings.lease_seconds / 4,
        )
    else:
        shared_cache = DiskCache(settings.data_dir / "cache", settings.cache_bytes)
    memory_cache = MemoryCache(settings.memory_cache_bytes)
    purger = CachePurger(memory_cache, shared_cache, redis)
    # Hash the code at start-up: an upgrade may replace the files while this process runs.
    return ServiceContext(
        settings,
        graphs,
        memory_cache,
        purger,
        shared_cache,
        compute_code_version(),
        redis,
        datasets,
    )


def create_memory_context(settings: Settings | None = None) -> ServiceContext:
    """Create a context that uses neither disk nor network."""
    settings = settings or read_settings()
    memory_cache = MemoryCache(settings.memory_cache_bytes)
    return ServiceContext(settings, MemoryGraphStore(), memory_cache, CachePurger(memory_cache))
