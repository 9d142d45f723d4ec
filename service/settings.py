"""The service's settings, read from FRACLAP_* environment variables."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import (
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_core import PydanticKnownError
from pydantic_settings import BaseSettings, SettingsConfigDict

from api_schemas.errors import format_requirement
from service.errors import InvalidSettingError

MIB = 2**20
GIB = 2**30


class Settings(BaseSettings):
    """Sizes take a number of bytes or a unit, as in `4GiB`. docs/operations.md explains each."""

    model_config = SettingsConfigDict(
        env_prefix="FRACLAP_", env_ignore_empty=True, hide_input_in_errors=True, frozen=True
    )

    redis_url: SecretStr | None = None
    cache_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: user_data_path("fraclap"))
    api_key: SecretStr | None = None
    text_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    text_cache_dir: Path | None = None

    cache_bytes: ByteSize = ByteSize(4 * GIB)
    memory_cache_bytes: ByteSize = ByteSize(2 * GIB)

    max_points: PositiveInt = 5_000_000
    max_dimension: PositiveInt = 65_536
    max_edges: PositiveInt = 100_000_000
    max_scores: PositiveInt = 200_000_000
    max_body_bytes: ByteSize = ByteSize(2 * GIB)
    max_text_bytes: ByteSize = ByteSize(512 * MIB)
    max_nesting: int = Field(default=200, ge=8, le=200)
    max_memory_bytes: ByteSize = ByteSize(16 * GIB)
    max_seconds: PositiveFloat = 3600

    max_running: PositiveInt = 2
    max_waiting: PositiveInt = 64
    upload_idle_seconds: PositiveFloat = 30
    result_seconds: PositiveInt = 3600
    reservation_seconds: PositiveFloat = 600
    lease_seconds: PositiveFloat = 40
    shutdown_seconds: PositiveInt = 25

    @field_validator("redis_url", "cache_url")
    @classmethod
    def _check_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise PydanticKnownError(
                "url_scheme", {"expected_schemes": "redis://, rediss:// or unix://"}
            )
        return url


def read_settings() -> Settings:
    """Read the environment. InvalidSettingError names each invalid variable, but not its value."""
    try:
        return Settings()
    except ValidationError as error:
        reasons = [
            f"FRACLAP_{str(each['loc'][0]).upper()} should be {format_requirement(each)}."
            for each in error.errors()
        ]
        raise InvalidSettingError(" ".join(reasons)) from None
