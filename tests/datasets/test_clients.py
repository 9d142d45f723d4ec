"""The dataset object of the three clients, the commands, and the documented examples."""

import asyncio
import inspect
import io
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fraclap import (
    AsyncClient,
    Client,
    FraclapWarning,
    InvalidInputError,
    LocalClient,
    NotFoundError,
)
from tests.cli.conftest import fraclap  # noqa: F401
from tests.support.dataset_requests import CLUSTER_CLASSES, CLUSTER_IDS, CLUSTER_POINTS

FRAME = pd.DataFrame({"key": CLUSTER_IDS, "u": CLUSTER_POINTS[:, 0], "v": CLUSTER_POINTS[:, 1]})
TRUTH = dict(zip(CLUSTER_IDS, CLUSTER_CLASSES, strict=True))
PAGE = (Path(__file__).parents[2] / "docs" / "datasets.md").read_text()


async def await_result(result):
    return await result if inspect.isawaitable(result) else result


async def run_session(client, name, directory):
    """Use every method, and return the results that must not depend on the client."""
    dataset = await await_result(client.create_dataset(name, neighbors=8))
    metadata = pd.DataFrame({"day": pd.date_range("2026-01-01", periods=40), "size": np.nan})
    await await_result(dataset.upsert_rows("key", FRAME, metadata=metadata))
    await await_result(dataset.upsert_rows([7, 8], FRAME[["v", "u"]][:2] + 0.1))
    await await_result(dataset.upload_table(b"v,u,key\n12,12,file\n", id_column="key"))
    await await_result(dataset.delete_rows([8]))
    labels = pd.Series({"a0": "cat", "b0": "dog", "b1": None})
    await await_result(dataset.update_labels(labels, author="labeler-1"))
    with pytest.raises(InvalidInputError, match='"x"') as error_info:
        await await_result(dataset.update_labels({"x": "cat"}))
    assert (error_info.value.code, error_info.value.status) == ("unknown_id", 422)

    dataset = await await_result(client.get_dataset(name))
    assert await await_result(dataset.get_labels()) == {"a0": "cat", "b0": "dog"}
    assert [change.author for change in await await_result(dataset.get_history())] == [
        "labeler-1"
    ] * 2
    info = await await_result(dataset.get_info())
    assert info in await await_result(client.list_datasets(7))
    page = await await_result(dataset.list_rows(limit=1))
    assert page.metadata == [{"day": "2026-01-01T00:00:00", "size": None}]
    result = await await_result(dataset.propagate())
    assert result.ids[40:] == ["7", "file"]
    assert result.predictions.tolist() == [*CLUSTER_CLASSES, "cat", "dog"]
    with pytest.warns(FraclapWarning, match="Missing cells"):
        await await_result(dataset.predict(pd.DataFrame({"v": [0.0], "u": [np.nan]})))
    predicted = await await_result(dataset.predict(pd.DataFrame({"v": [12], "u": [11]}), top_k=2))
    assert predicted.top_classes.tolist() == [["dog", "cat"]]
    assert (await await_result(dataset.find_neighbors(7))).labels == ["cat", "dog"]
    options = {"sample_size": 20, "precision": 0.5, "confidence_level": 0.5}
    sample = (await await_result(dataset.certify(**options))).sample
    options["verified"] = {key: result.predictions[result.ids.index(key)] for key in sample}
    certificate = await await_result(dataset.certify(**options))
    await await_result(dataset.export(path := directory / "certified.parquet", certificate=options))
    assert pd.read_parquet(path).query("accepted")["id"].tolist() == certificate.accepted
    results = [
        (info.row_count, info.version, certificate.accepted, certificate.predictions.tolist()),
        (await await_result(dataset.suggest(count=3, exclude=[7], author="labeler-2"))).ids,
        (await await_result(dataset.audit(count=1))).suspects,
        (await await_result(dataset.projection())).coordinates.tolist(),
        await await_result(dataset.export()),
    ]
    await await_result(dataset.delete())
    with pytest.raises(NotFoundError):
        await await_result(client.get_dataset(name))
    with pytest.raises(InvalidInputError, match="not a valid dataset name"):
        await await_result(client.create_dataset("../graphs"))
    await await_result(client.close())
    return results


def test_clients_give_equal_results(server, name, tmp_path):
    stages = []
    clients = [
        LocalClient(),
        Client(server.url, progress=lambda stage, _: stages.append(stage)),
        AsyncClient(server.url),
    ]
    local, *remote = (asyncio.run(run_session(client, name, tmp_path)) for client in clients)
    assert remote == [local, local]
    assert "sending" in stages


def test_whole_floats_are_classes_unless_given_as_values():
    client, labels = LocalClient(), pd.Series([1, np.nan, 2], index=[0, 1, 2])
    datasets = [client.create_dataset(name) for name in ("classes", "values")]
    for dataset in datasets:
        dataset.upsert_rows(range(3), np.eye(3))
    assert datasets[0].update_labels(labels).classes == [1, 2]
    assert datasets[1].update_labels(values=labels).kind == "values"
    with pytest.raises(InvalidInputError, match='repeats the id "0"'):
        datasets[0].update_labels(pd.Series([1, 2], index=[0, 0]))


def test_commands_import_append_list_export_and_delete(fraclap, server, name):  # noqa: F811
    def run_command(line):
        return fraclap(f"dataset {line} --url {server.url}")

    frame = FRAME.assign(pet=[TRUTH[key] if key[1:] == "0" else None for key in CLUSTER_IDS])
    frame[:30].to_excel("first.xlsx", index=False)
    frame[30:][["v", "u", "key"]].to_parquet("second.parquet")
    assert run_command(f"append {name} first.xlsx").exit_code == 1
    failure = run_command(f"import {name} first.xlsx --id-column kee")
    assert (failure.exit_code, name in run_command("list").get_column("name")) == (2, False)
    assert 'Did you mean "key"?' in failure.stderr
    run_command(f"import {name} first.xlsx --id-column key --label-column pet --neighbors 5")
    result = run_command(f"append {name} second.parquet --id-column key")
    assert result.stderr == f"{name} has 40 rows and 2 labels.\n"
    assert f"\n{name},40,2,2\n" in run_command("list").stdout
    assert run_command(f"export {name}").get_column("prediction") == CLUSTER_CLASSES
    run_command(f"delete {name} --row a1 --row a2")
    run_command(f"export {name} --output export.xlsx")
    assert pd.read_excel("export.xlsx", engine="openpyxl")["id"].tolist() == [
        "a0",
        *CLUSTER_IDS[3:],
    ]
    assert run_command(f"delete {name}").exit_code == 0
    assert name not in run_command("list").get_column("name")


def read_examples(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGE)


def test_documented_examples_run(fraclap, server):  # noqa: F811
    exec("".join(read_examples("python")).replace("http://127.0.0.1:8000", server.url), {})
    assert pd.read_csv("moons-certified.csv")["accepted"].sum() > 500
    commands, script = read_examples("sh")
    for line in commands.splitlines():
        suffix = f" --url {server.url}" * (" dataset " in line)
        result = fraclap(line.removeprefix("fraclap ") + suffix)
        assert result.exit_code == 0, result.stderr
    script = script.replace("localhost:8000", server.url).replace("curl", "curl --noproxy '*'")
    output = subprocess.check_output(["bash", "-ec", script], text=True)
    table = pd.read_csv(io.StringIO(output.rpartition("}")[2]))
    assert table["prediction"].tolist() == ["cat", "cat", "dog", "dog"]
