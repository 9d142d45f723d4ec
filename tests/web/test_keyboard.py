"""Labeling at speed: every key acts on the row and the class that are displayed."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import download_rows, upload, wait_until_idle
from tests.support.web import (
    CAT_AND_DOG,
    MIDDLE_ROW,
    PATCH_SIZE,
    get_class_options,
    get_column,
    get_selected_row,
    make_patch_table,
    press_keys,
    set_network,
    type_class,
)


def get_labels(rows):
    return {row: label for row, label in enumerate(get_column(rows, "species")) if label}


@pytest.mark.parametrize(
    ("conditions", "round_count", "interval_ms"),
    [({"latencyMs": 200}, 10, 250), ({"heldPath": "suggest"}, 24, 0)],
    ids=["latency", "no suggestions"],
)
def test_each_round_of_next_and_digit_labels_a_new_row(page, conditions, round_count, interval_ms):
    upload(page, CAT_AND_DOG)
    set_network(page, **conditions)
    expected = {0: "cat", 2 * PATCH_SIZE: "dog"}
    for index in range(round_count):
        page.keyboard.press("n")
        page.wait_for_timeout(interval_ms)
        expected[get_selected_row(page)] = ["cat", "dog"][index % 2]
        page.keyboard.press("12"[index % 2])
        page.wait_for_timeout(interval_ms)
    set_network(page, heldPath=None)
    assert len(expected) == 2 + round_count
    assert get_labels(download_rows(page, by_key=True)) == expected


def test_space_confirms_the_displayed_class_although_a_response_changes_it(page):
    upload(page, CAT_AND_DOG)
    page.click("#scatter")
    set_network(page, heldPath="propagate")
    type_class(page, "fox")
    page.keyboard.press("ArrowRight")
    row, proposed = get_selected_row(page), get_class_options(page)[0]
    page.wait_for_timeout(500)
    set_network(page, heldPath=None)
    expect(page.locator("#point-summary")).to_have_text(
        f"Predicted {proposed}; the newest labels favor fox."
    )
    page.keyboard.press("Space")
    assert get_selected_row(page) != row
    assert download_rows(page, by_key=True)[row]["species"] == proposed != "fox"


def test_held_space_confirms_one_row_and_undo_returns_to_it(page):
    upload(page, CAT_AND_DOG)
    page.keyboard.press("n")
    row = get_selected_row(page)
    for _ in range(3):
        page.keyboard.down("Space")
    page.keyboard.up("Space")
    expect(page.locator("#edits")).to_contain_text("1 edit,")
    page.keyboard.press("Control+z")
    assert get_selected_row(page) == row
    expect(page.locator("#progress")).to_contain_text("2 of 75")


def test_keys_work_after_clicking_undo(page):
    upload(page, CAT_AND_DOG)
    page.click("#scatter")
    press_keys(page, "1", "2")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#point-summary")).to_have_text("Labeled cat.")
    press_keys(page, "2", "Space")
    assert download_rows(page, by_key=True)[MIDDLE_ROW]["species"] == "dog"


def test_label_moves_on_if_the_user_chose_that(page):
    upload(page, CAT_AND_DOG)
    page.keyboard.press("n")
    page.get_by_label("Move on after a label").check()
    press_keys(page, "1", "2", "Space")
    assert len(get_labels(download_rows(page, by_key=True))) == 5


def test_skipped_row_is_not_suggested_until_it_is_restored(page):
    upload(page, CAT_AND_DOG)
    suggested = page.locator("#suggested button > :first-child")
    title = suggested.first.inner_text()
    press_keys(page, "n", "x", "p")
    expect(page.locator("#point-head")).to_contain_text(f"{title} Skipped.")
    page.reload()
    upload(page, CAT_AND_DOG)
    assert title not in suggested.all_inner_texts()
    page.get_by_role("button", name="Restore 1 skipped").click()
    expect(suggested.first).to_have_text(title)


def test_dismissed_suspect_keeps_its_label_and_stays_dismissed(page):
    labels = {row: ["cat", "dog"][row // PATCH_SIZE] for row in range(0, 2 * PATCH_SIZE, 3)}
    table = make_patch_table(labels | {12: "dog"}, count=2)
    upload(page, table)
    press_keys(page, "s", "x")
    expect(page.locator("#suspects button")).to_have_count(0)
    page.reload()
    upload(page, table)
    expect(page.locator("#suspects button")).to_have_count(0)
    page.get_by_role("button", name="Restore 1 dismissed").click()
    expect(page.locator("#suspects button")).to_contain_text(["Row 14dog → cat"])


def test_label_sends_one_small_request_before_any_other(page):
    points = np.random.default_rng(0).normal(size=(300, 30))
    labels = ["cat", "dog"] * 3 + [""] * 294
    lines = [",".join([*map(str, row), label]) for row, label in zip(points, labels, strict=True)]
    upload(page, "\n".join([",".join([*(f"f{i}" for i in range(30)), "label"]), *lines]))
    page.keyboard.press("n")
    expect(page.locator("#nearest")).to_be_visible()
    class_row = page.query_selector("#classes tr")
    set_network(page, log=[])
    page.keyboard.press("Space")
    wait_until_idle(page)
    first, second, *others = page.evaluate("network.log")
    assert [(x["event"], x["path"]) for x in (first, second)] == [
        ("start", "v1/propagate"),
        ("end", "v1/propagate"),
    ]
    assert {x["path"] for x in others} == {"v1/neighbors", "v1/suggest", "v1/audit"}
    assert max(x["byteCount"] for x in (first, *others)) < 1000
    assert class_row.evaluate("node => node.isConnected")
