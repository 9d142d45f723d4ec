"""Finding, adding, renaming, merging and removing classes, and their keys."""

from playwright.sync_api import expect

from tests.support.browser import download_bytes, download_rows, upload, wait_until_idle
from tests.support.web import (
    CAT_AND_DOG,
    MIDDLE_ROW,
    PATCH_SIZE,
    get_class_keys,
    get_class_options,
    get_classes,
    get_column,
    get_selected_row,
    label_middle_point,
    make_patch_table,
    press_keys,
    rename_class,
    type_class,
)


def get_labels(page):
    return [label for label in get_column(download_rows(page), "species") if label]


def test_keys_stay_after_reload_download_and_rename(page):
    def assert_keys(expected):
        page.keyboard.press("n")
        assert get_class_keys(page) == expected

    upload(page, CAT_AND_DOG)
    label_middle_point(page, "aardvrak")
    assert_keys({"cat": "1", "dog": "2", "aardvrak": "3"})
    rename_class(page, "aardvrak", "aardvark")
    expected = {"cat": "1", "dog": "2", "aardvark": "3"}
    assert_keys(expected)
    page.reload()
    upload(page, CAT_AND_DOG)
    assert_keys(expected)
    upload(page, download_bytes(page))
    assert_keys(expected)
    type_class(page, "2")
    assert_keys(expected | {"2": ""})


def test_class_is_merged_and_removed_and_both_can_be_undone(page):
    upload(page, make_patch_table({0: "cat", 1: "cta", 2: "cta", 30: "dog", 60: "fox"}))
    rename_class(page, "cta", "Cat")
    assert get_labels(page) == ["cat", "cat", "cat", "dog", "fox"]
    page.locator("#classes").get_by_role("button", name="dog").click()
    page.get_by_role("button", name="Remove with its labels").click()
    wait_until_idle(page)
    assert get_labels(page) == ["cat", "cat", "cat", "fox"]
    page.keyboard.press("n")
    assert get_class_keys(page) == {"cat": "1", "fox": "4"}
    press_keys(page, "Control+z", "Control+z")
    wait_until_idle(page)
    assert get_labels(page) == ["cat", "cta", "cta", "dog", "fox"]
    assert get_classes(page) == ["cat", "cta", "dog", "fox"]


def test_picker_discards_text_on_escape_and_ignores_case(page):
    upload(page, make_patch_table({0: "billing", 2 * PATCH_SIZE: "category"}))
    page.click("#scatter")
    page.keyboard.type("\nrefu")
    page.keyboard.press("Escape")
    expect(page.get_by_label("New class")).to_have_value("")
    type_class(page, "Billing")
    expect(page.locator("#point-summary")).to_have_text("Labeled billing.")
    page.keyboard.type("\ncat")
    assert get_class_options(page) == ["category", "cat"]
    page.keyboard.press("Shift+Enter")
    assert get_classes(page) == ["billing", "category", "cat"]
    assert download_rows(page, by_key=True)[MIDDLE_ROW]["species"] == "cat"


def test_likeliest_of_150_classes_is_first_and_any_can_be_typed(page):
    names = [f"balance_not_updated_after_transfer_{number}_failed" for number in range(150)]
    lines = [
        f"{20 * (index % 15) + offset / 4},{20 * (index // 15)},{'' if offset else name}"
        for index, name in enumerate(names)
        for offset in range(3)
    ]
    upload(page, "\n".join(["x,y,label", *lines]))
    page.keyboard.press("n")
    row = get_selected_row(page)
    options = get_class_options(page)
    assert (options[0], sorted(options)) == (names[row // 3], sorted(names))
    first_option = page.locator("#point-classes .class-name").first
    expect(first_option).to_be_in_viewport(ratio=1)
    assert first_option.evaluate("node => node.scrollWidth <= node.clientWidth")
    page.keyboard.type("\nfail 14")
    assert get_class_options(page)[-1] == "fail 14"
    page.keyboard.press("ArrowDown")
    expected = get_class_options(page)[1]
    assert "_14" in expected
    page.keyboard.press("Enter")
    assert download_rows(page, by_key=True)[row]["label"] == expected
