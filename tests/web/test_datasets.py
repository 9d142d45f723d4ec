"""The page on a dataset: saving a file as one, other labelers, and an unreliable network."""

import csv
from importlib.util import find_spec
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import download_rows, upload, wait_until_idle
from tests.support.dataset_requests import CLUSTER_IDS, CLUSTER_POINTS, HttpDataset
from tests.support.web import (
    CAT_AND_DOG,
    MIDDLE_ROW,
    draw_sample,
    get_class_keys,
    get_class_options,
    get_classes,
    get_column,
    label_middle_point,
    press_keys,
    press_until_focused,
    rename_class,
    set_network,
    type_class,
)

MESSAGES_PATH = Path(__file__).parents[2] / "examples" / "messages.csv"
LABELS = {"a0": "cat", "a1": "cat", "b0": "dog"}


@pytest.fixture
def dataset(server, dataset_name):
    dataset = HttpDataset(server, dataset_name).create().add_clusters()
    dataset.set_labels(LABELS)
    return dataset


@pytest.fixture
def open_dataset(open_page):
    def open_url(dataset):
        page = open_page(f"{dataset.server.url}/?dataset={dataset.name}")
        wait_until_idle(page)
        return page

    return open_url


def get_selected_id(page):
    return page.inner_text("#point-title").removeprefix("Row ")


def read_saved_labels(page, dataset):
    expect(page.locator("#edits")).to_contain_text("All changes are saved")
    return dataset.get("/labels")["labels"]


@pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs the extra `text`")
def test_texts_are_labeled_and_certified_by_keyboard_with_latency(page, server, dataset_name):
    """Each message is in the class of the third one before it."""
    messages = list(csv.DictReader(MESSAGES_PATH.read_text().splitlines()))
    topics = {str(row + 2): messages[row % 3]["topic"] for row in range(len(messages))}
    upload(page, MESSAGES_PATH.read_bytes(), name=f"{dataset_name}.csv")
    set_network(page, latencyMs=200)
    press_until_focused(page, "save")
    press_keys(page, "Enter", "Tab")
    page.keyboard.type("labeler-1\n")
    page.wait_for_selector("body.dataset", timeout=120_000)
    wait_until_idle(page)

    expected = {str(row + 2): each["topic"] for row, each in enumerate(messages) if each["topic"]}
    page.keyboard.press("n")
    for index in range(8):
        row_id = get_selected_id(page)
        assert messages[int(row_id) - 2]["message"] in page.inner_text("#point-texts")
        expected[row_id] = topics[row_id]
        page.wait_for_timeout(450)
        if index % 2 or get_class_options(page)[0] != topics[row_id]:
            type_class(page, topics[row_id][:3])
        page.keyboard.press("Space")
    draw_sample(page, 15, precision=50)
    answers = {}
    for _ in range(15):
        row_id = get_selected_id(page)
        answers[row_id] = topics[row_id]
        type_class(page, topics[row_id][:3])
        page.keyboard.press("n")
    page.keyboard.press("Enter")
    rows = download_rows(page, by_key=True)

    assert len(expected) == 6 + 8
    assert {row["id"]: row["label"] for row in rows if row["label"]} == expected
    assert {row["id"]: row["verified"] for row in rows if row["verified"]} == answers
    accepted = [row for row in rows if row["accepted"].lower() == "true"]
    assert len(accepted) > len(answers)
    assert sum(row["prediction"] == topics[row["id"]] for row in accepted) > 0.8 * len(accepted)
    changes = HttpDataset(server, dataset_name).get("/labels/history")["changes"]
    assert {change["author"] for change in changes} == {"labeler-1"}


def test_file_is_saved_with_its_edits_only_under_a_new_name(page, dataset):
    before = dataset.read_state()
    upload(page, "Title\n\n" + CAT_AND_DOG)
    label_middle_point(page, "ant")
    page.get_by_role("button", name="Save as dataset").click()
    page.keyboard.type(f"{dataset.name}\n")
    expect(page.locator("#save-error")).to_contain_text("exists already")
    assert dataset.read_state() == before
    saved = HttpDataset(dataset.server, f"{dataset.name}-saved")
    page.get_by_label("Dataset name").fill(saved.name)
    page.keyboard.press("Enter")
    page.wait_for_selector("body.dataset")
    wait_until_idle(page)
    assert read_saved_labels(page, saved) == {"4": "cat", str(MIDDLE_ROW + 4): "ant", "54": "dog"}
    assert page.url.endswith(f"?dataset={saved.name}")
    page.get_by_role("link", name="fraclap").click()
    page.get_by_role("button", name=saved.name).click()
    wait_until_idle(page)
    page.keyboard.press("n")
    assert get_class_keys(page) == {"cat": "1", "dog": "2", "ant": "3"}


def test_two_labelers_get_other_rows_and_see_each_others_changes(open_dataset, dataset):
    first, second = open_dataset(dataset), open_dataset(dataset)
    suggestions = [
        set(page.locator("#suggested button").all_inner_texts()) for page in (first, second)
    ]
    assert (len(suggestions[0] | suggestions[1])) == 10
    for page in (first, second):
        page.keyboard.press("n")
    row_id = get_selected_id(second)
    second.keyboard.press("1")
    rename_class(first, "dog", "wolf")
    expect(second.locator("#classes .class-name")).to_have_text(["cat", "wolf"])
    expect(first.locator("#progress")).to_contain_text("4 of 40")
    assert get_selected_id(second) == row_id
    assert read_saved_labels(second, dataset) == LABELS | {"b0": "wolf", row_id: "cat"}

    # Undo leaves a label that someone else has changed since.
    dataset.set_labels({row_id: "wolf"})
    expect(second.locator("#point-summary")).to_contain_text("Labeled wolf")
    second.keyboard.press("Control+z")
    assert read_saved_labels(second, dataset)[row_id] == "wolf"


@pytest.mark.parametrize("lost_part", ["request", "response"])
def test_failed_writes_are_reported_and_sent_again(open_dataset, dataset, lost_part):
    page = open_dataset(dataset)
    set_network(page, loses=lost_part)
    expected = dict(LABELS)
    for key, name in ("1", "cat"), ("2", "dog"):
        page.keyboard.press("n")
        expected[get_selected_id(page)] = name
        page.keyboard.press(key)
    expect(page.locator("#edits")).to_contain_text("2 changes not saved yet")
    if lost_part == "request":
        page.on("dialog", lambda dialog: dialog.accept())
        page.reload()
    else:
        set_network(page, loses=None)
    assert read_saved_labels(page, dataset) == expected
    assert len(dataset.get("/labels/history")["changes"]) == len(expected)


def test_rejected_write_is_kept_and_reported(open_dataset, dataset):
    page = open_dataset(dataset)
    page.keyboard.press("n")
    page.get_by_label("New class").fill("y" * 2000)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Your labels are not saved.")
    expect(page.locator("#edits")).to_contain_text("1 change not saved yet")
    page.get_by_role("button", name="Discard edits").click()
    assert "y" * 2000 not in read_saved_labels(page, dataset).values()


def test_added_and_deleted_rows_never_move_the_selection(open_dataset, dataset):
    page = open_dataset(dataset)
    page.keyboard.press("n")
    row_id = get_selected_id(page)
    dataset.post("/rows/delete", ids=["a1"])
    dataset.post("/rows", ids=["new-1", "new-2"], points=[[0, 0.1], [12, 12.1]])
    expect(page.locator("#progress")).to_contain_text("2 of 41")
    press_keys(page, "2", "n")
    assert read_saved_labels(page, dataset) == {"a0": "cat", "b0": "dog", row_id: "dog"}
    wait_until_idle(page)

    set_network(page, heldPath=dataset.name)
    dataset.post("/rows/delete", ids=[get_selected_id(page)])
    page.keyboard.press("1")
    expect(page.locator("#edits")).to_contain_text("except 1 label of deleted rows")
    expect(page.locator("#point-summary")).to_have_text("This row was deleted.")
    expect(page.locator("#status")).to_have_text("37 predicted from 3 labels.")


def test_integer_classes_keep_their_type(open_dataset, dataset):
    dataset.set_labels({"a0": 3, "a1": 3, "b0": 7})
    page = open_dataset(dataset)
    page.keyboard.press("n")
    type_class(page, "cat")
    expect(page.get_by_role("alert")).to_contain_text("integers")
    page.keyboard.press("7")
    assert read_saved_labels(page, dataset)[get_selected_id(page)] == 7


def test_ids_metadata_and_classes_stay_text(open_dataset, server, dataset_name):
    markup = "<img src=x onerror=alert(1)>"
    ids = ["__proto__", *(markup + row_id for row_id in CLUSTER_IDS[1:])]
    dataset = HttpDataset(server, dataset_name).create()
    metadata = [{"<b>key</b>": markup, "nested": {"a": [markup]}}] * len(ids)
    dataset.post("/rows", ids=ids, points=CLUSTER_POINTS.tolist(), metadata=metadata)
    dataset.set_labels({ids[0]: markup, ids[20]: "=1+1"})
    page = open_dataset(dataset)
    page.get_by_label("Your name").first.fill(markup)
    page.locator("#suggested button").first.click()
    expect(page.locator("#point-title")).to_contain_text(markup)
    expect(page.locator("#point-content")).to_contain_text(f'{{"a":["{markup}"]}}')
    expect(page.locator("#nearest")).to_be_visible()
    rename_class(page, markup, "__proto__")
    assert get_classes(page) == ["__proto__", "=1+1"]
    expect(page.locator("main img, main b, dialog img")).to_have_count(0)
    assert get_column(download_rows(page), "label")[::20] == ["__proto__", "'=1+1"]
    assert dataset.get("/labels/history")["changes"][-1]["author"] == markup


def test_unknown_dataset_is_reported(open_page, server):
    page = open_page(f"{server.url}/?dataset=absent")
    wait_until_idle(page, "failed")
    expect(page.get_by_role("alert")).to_contain_text("absent")
    expect(page.locator("#drop-zone")).to_be_visible()
