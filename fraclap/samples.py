"""Small generated data sets: `moons()`, `embeddings()` and `wave()` each return a `Sample`."""

from collections.abc import Callable, Mapping

from service.samples import Sample, make_embeddings, make_moons, make_wave

moons, embeddings, wave = make_moons, make_embeddings, make_wave
SAMPLES: Mapping[str, Callable[..., Sample]] = frozendict(
    moons=moons, embeddings=embeddings, wave=wave
)
