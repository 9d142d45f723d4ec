"""Free text, embedded by the default sentence model."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fraclap import FraclapWarning, InvalidInputError, LocalClient
from fraclap.sklearn import FractionalLabelPropagation
from service.context import create_memory_context, open_context
from service.datasets import columns
from service.datasets.graph import get_dataset_graph
from service.datasets.snapshot import Snapshot
from service.errors import ConflictError
from service.operations.text_embedding import embed_texts
from service.settings import Settings
from tests.support.dataset_requests import DirectDataset
from tests.support.requests import run_operation

MESSAGES_PATH = Path(__file__).parents[2] / "examples" / "messages.csv"
MESSAGES = pd.read_csv(MESSAGES_PATH)
TOPICS = ["billing", "login", "delivery"] * 12

needs_model = pytest.mark.skipif(
    not find_spec("sentence_transformers"),
    reason="needs the extra `text`: ./dev --extra text pytest",
)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("FRACLAP_TEXT_CACHE_DIR", str(tmp_path / "texts"))


@needs_model
def test_table_of_text_is_labeled_alike_everywhere(fraclap, local_client):
    shutil.copy(MESSAGES_PATH, "messages.csv")
    expected = local_client.propagate(
        texts=MESSAGES["message"], labels=MESSAGES["topic"]
    ).predictions
    assert np.mean(expected == TOPICS) > 0.9
    assert fraclap("propagate messages.csv --label-column topic").get_column("prediction") == [
        *expected
    ]
    MESSAGES.assign(stars=np.arange(36) % 5).to_csv("rated.csv", index=False)
    assert "--text-column" in fraclap("propagate rated.csv --label-column topic").stderr
    output = fraclap("propagate rated.csv --label-column topic --text-column message")
    assert output.get_column("prediction") == [*expected]
    graph = local_client.upload_graph("rated.csv", text_column="message")
    queries = ["You billed me too much.", "Where is my parcel?"]
    for points in (graph, MESSAGES.assign(number=range(36))):
        result = local_client.propagate(points, MESSAGES["topic"], queries=queries)
        np.testing.assert_array_equal(result.predictions, expected)
        assert result.queries.predictions.tolist() == ["billing", "delivery"]
    estimator = FractionalLabelPropagation().fit(
        [*MESSAGES["message"]], MESSAGES["topic"].astype(object).fillna(-1)
    )
    assert estimator.predict(queries).tolist() == ["billing", "delivery"]


@needs_model
def test_embeddings_from_directory_equal_those_of_library(tmp_path):
    from sentence_transformers import SentenceTransformer

    model, texts = SentenceTransformer(Settings().text_model), [*MESSAGES["message"]]
    model.save(str(tmp_path / "model"), create_model_card=False)
    context = create_memory_context(Settings(text_model=str(tmp_path / "model")))
    np.testing.assert_allclose(embed_texts(texts, context), model.encode(texts), atol=1e-5)
    graph = run_operation("create_graph", context, texts=texts)
    changed = create_memory_context()
    changed.graphs.save(context.graphs.load(graph.id), context.graphs.load_arrays(graph.id))
    with pytest.raises(ConflictError, match="another model"):
        run_operation("propagate", changed, graph_id=graph.id, labels={"0": 1}, queries=["Hello"])


@needs_model
def test_second_process_reads_embeddings_from_disk():
    def list_stages():
        stages = []
        LocalClient(progress=lambda stage, _: stages.append(stage)).suggest(
            texts=MESSAGES["message"]
        )
        return stages

    assert "embedding" in list_stages()
    assert "embedding" not in list_stages()


@needs_model
def test_long_and_missing_texts_are_counted(local_client):
    texts = ["refund " * 500_000, None, *MESSAGES["message"][:6]]
    with pytest.warns(FraclapWarning) as caught:
        local_client.suggest(texts=texts)
    messages = " ".join(str(warning.message) for warning in caught)
    assert '1 in "texts"' in messages
    assert "8,192 characters: 1." in messages


@needs_model
def test_directory_without_model_names_setting(monkeypatch, tmp_path):
    monkeypatch.setenv("FRACLAP_TEXT_MODEL", str(tmp_path))
    with pytest.raises(InvalidInputError, match="FRACLAP_TEXT_MODEL"):
        LocalClient().suggest(texts=["one text", "another"])


def test_error_without_extra_gives_install_command(fraclap, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    monkeypatch.setenv("FRACLAP_TEXT_MODEL", str(tmp_path / "model"))
    result = fraclap("propagate --label-column topic", str(MESSAGES_PATH))
    assert result.exit_code == 2
    assert "pip install 'fraclap[text]'" in result.stderr


@needs_model
def test_dataset_embeds_each_text_once(tmp_path, monkeypatch):
    embedded = []

    def record_texts(texts, context):
        embedded.extend(texts)
        return embed_texts(texts, context)

    monkeypatch.setattr(columns, "embed_texts", record_texts)
    texts = [
        "I was charged twice.",
        " Where is my parcel? ",
        "Refund the payment.",
        None,
        "Late delivery",
    ]
    dataset = DirectDataset(open_context(Settings(data_dir=tmp_path)))
    dataset.run("create_dataset")
    dataset.run("upsert_rows", ids=[*"abc"], texts=texts[:3])
    dataset.run("upsert_rows", ids=[*"edcba"], texts=texts[::-1], metadata=[{"n": 1}] * 5)
    assert sorted(embedded) == sorted((text or "").strip() for text in texts)

    dataset = DirectDataset(open_context(Settings(data_dir=tmp_path, text_model="another")))
    assert dataset.run("list_rows", limit=2).texts == texts[:2]
    assert not (tmp_path / "texts").exists()
    expected = embed_texts([*texts[:3], texts[4], ""], open_context(Settings(data_dir=tmp_path)))
    points = get_dataset_graph(Snapshot("pets", dataset.context)).source.load_arrays()["points"]
    np.testing.assert_allclose(points, expected, atol=1e-5)
    dataset.run("update_labels", labels={"a": "billing", "b": "delivery"})
    assert dataset.run("export_dataset").file.startswith(b"id,text,n,label,prediction,confidence\n")
    for operation, fields in (
        ("upsert_rows", {"ids": ["f"], "texts": ["New"]}),
        ("dataset_predict", {"queries": ["New"]}),
    ):
        with pytest.raises(ConflictError, match="FRACLAP_TEXT_MODEL"):
            dataset.run(operation, **fields)
