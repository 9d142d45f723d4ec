"""Embeds texts with the pretrained sentence model that FRACLAP_TEXT_MODEL names."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
lazy from sentence_transformers import SentenceTransformer
lazy from transformers.utils.logging import disable_progress_bar

from service.context import ServiceContext
from service.errors import InvalidRequestError, InvalidSettingError
from solver import NullCache, report_progress
lazy from service.cache.disk import DiskCache

MAX_TEXT_LENGTH = 8192  # characters; the rest is dropped before it costs tokenization time
_CHUNK_TEXTS = 4096  # per cache entry, so that appending rows embeds only the last chunk again
_STEP_TEXTS = 256  # between progress reports

_model_lock = threading.Lock()  # a tokenizer is not thread-safe, and the model uses every core


@dataclass(frozen=True)
class TextEmbeddings:
    rows: np.ndarray


def embed_texts(
    texts: Sequence[str], context: ServiceContext, owner: str | None = None
) -> np.ndarray:
    """Return a float32 unit vector for each text. The model loads on the first cache miss.

    Embeddings are cached in `text_cache_dir` if that is set, and otherwise only under an `owner`:
    the data id whose deletion purges them.
    """
    settings = context.settings
    embeddings: Any = context.open_cache() if owner else NullCache()
    if settings.text_cache_dir is not None:
        directory = DiskCache(settings.text_cache_dir, settings.cache_bytes)
        embeddings, owner = replace(context, shared_cache=directory).open_cache(), None
    name, version = settings.text_model, _get_model_version(settings.text_model)
    chunks = []
    for start in range(0, len(texts), _CHUNK_TEXTS):
        chunk = tuple(text[:MAX_TEXT_LENGTH] for text in texts[start : start + _CHUNK_TEXTS])
        compute = partial(_embed_chunk, name, version, chunk, start, len(texts))
        chunks.append(
            embeddings.get("texts", (owner, name, version, chunk), TextEmbeddings, compute).rows
        )
    return np.concatenate(chunks)


def _get_model_version(name: str) -> int:
    """Return the last modification time of a model directory, or 0 for a hub name."""
    return max((path.stat().st_mtime_ns for path in Path(name).glob("*")), default=0)


def _embed_chunk(
    name: str, version: int, texts: Sequence[str], offset: int, total: int
) -> TextEmbeddings:
    order = np.argsort([len(text) for text in texts], kind="stable")  # similar lengths pad less
    blocks = []
    for start in range(0, len(texts), _STEP_TEXTS):
        report_progress("embedding", (offset + start) / total)
        batch = [texts[index] for index in order[start : start + _STEP_TEXTS]]
        with _model_lock:
            model = _load_model(name, version)
            blocks.append(model.encode(batch, normalize_embeddings=True, show_progress_bar=False))
    return TextEmbeddings(np.concatenate(blocks, dtype=np.float32)[np.argsort(order)])


@cache
def _load_model(name: str, version: int) -> Any:
    """`version` only keys the cache. No code from the model is run, and no pickle is read."""
    if find_spec("sentence_transformers") is None:
        reason = "Embedding text needs the optional extra `text`, which is not installed."
        hint = "Install it with: pip install 'fraclap[text]'"
        raise InvalidRequestError("missing_extra", reason, hint=hint)
    disable_progress_bar()
    try:
        return SentenceTransformer(name, model_kwargs={"use_safetensors": True})
    except OSError, ValueError:
        reason = "FRACLAP_TEXT_MODEL should be a sentence model with safetensors weights, in a "
        raise InvalidSettingError(f"{reason}directory or on a hub that is reachable.") from None
