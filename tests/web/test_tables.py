"""Valid and invalid files, and the regression view."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from api_schemas.tables import TableOptions
from fraclap import FraclapWarning, LocalClient
from service import tables
from tests.support.browser import (
    download_bytes,
    download_rows,
    open_sample,
    upload,
    wait_until_idle,
)
from tests.support.tables import make_passengers
from tests.support.web import (
    BLUE,
    CAT_AND_DOG,
    MIDDLE_ROW,
    PATCH_SIZE,
    count_pixels,
    get_column,
    get_diagnostics,
    label_middle_point,
    set_slider_value,
)


def get_numbers(rows, name):
    return np.array(get_column(rows, name), float)


def test_dropped_european_csv_keeps_its_dialect(page):
    def to_european(text):
        return text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")

    upload(page, CAT_AND_DOG)
    plain = download_bytes(page).decode()
    drop_script = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "tiere.csv"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop_script, "\ufeff" + to_european("Survey of May\n\n" + CAT_AND_DOG))
    wait_until_idle(page)
    expect(page.locator("#notes")).to_contain_text("The header is row 3")
    assert download_bytes(page).decode() == "\ufeff" + to_european("Survey of May\n\n" + plain)


def test_invalid_cell_is_located_and_column_can_be_excluded(page):
    upload(page, CAT_AND_DOG.replace("item 3,0.5,3.5", "item 3,0.5,tall"), "failed")
    expect(page.get_by_role("alert")).to_contain_text('Row 5, column "y" is not a number')
    page.locator("#features").get_by_label("y").uncheck()
    wait_until_idle(page)
    assert download_rows(page)[3]["y"] == "tall"
    page.locator("#features").get_by_label("x").uncheck()
    wait_until_idle(page, "failed")
    expect(page.get_by_role("alert")).to_contain_text("Select at least one feature")


def test_unreadable_file_keeps_open_table(page):
    upload(page, b"", "failed")
    expect(page.get_by_role("alert")).to_contain_text("The file is empty")
    upload(page, CAT_AND_DOG)
    upload(page, b"PK\3\4\0\0\xff", name="book.xlsx")
    expect(page.get_by_role("alert")).to_contain_text("book.xlsx: ")
    assert download_rows(page)[1]["prediction"] == "cat"


def test_dominant_column_is_standardized(page):
    rng = np.random.default_rng(0)
    kinds = ["ab"[row % 2] for row in range(80)]
    lines = [
        f"{rng.uniform(2e4, 9e4):.0f},{row % 2 + rng.normal(0, 0.02):.3f},{kind * (row < 2)}"
        for row, kind in enumerate(kinds)
    ]
    upload(page, "\n".join(["income,height,class", *lines]))
    expect(page.locator("#notes")).to_contain_text('"income"')
    expect(page.get_by_label("Standardize")).to_be_checked()
    assert get_column(download_rows(page), "prediction") == kinds
    page.get_by_label("Standardize").uncheck()
    wait_until_idle(page)
    assert get_column(download_rows(page), "prediction") != kinds


def test_regression_is_plotted_and_downloaded_with_bound(page, http):
    open_sample(page, "Temperatures")
    expect(page.get_by_role("radio", name="Regression")).to_be_checked()
    assert count_pixels(page, BLUE, "#band") > 300
    rows = download_rows(page)
    observed = [row for row in rows if row["temperature"]]
    request = {
        "points": get_numbers(observed, "hour").tolist(),
        "values": get_numbers(observed, "temperature").tolist(),
        "queries": get_numbers(rows, "hour").tolist(),
    }
    response = http.post("/v1/kernel-regression", json=request).json()
    assert get_numbers(rows, "prediction") == pytest.approx(response["predictions"], rel=1e-4)
    assert get_numbers(rows, "error_bound") == pytest.approx(response["error_bounds"], rel=1e-3)
    limits = [get_numbers(rows, f"prediction_{side}") for side in ("lower", "upper")]
    np.testing.assert_allclose(np.transpose(limits), response["prediction_intervals"], atol=1e-3)

    degrees_of_freedom = float(get_diagnostics(page)["Degrees of freedom"])
    set_slider_value(page, "Smoothing λ", 0.1)
    assert float(get_diagnostics(page)["Degrees of freedom"]) < degrees_of_freedom / 2


def test_regression_handles_features_in_different_units(page):
    rng = np.random.default_rng(0)
    mass, angle = rng.uniform(0, 1, (2, 120)) * [[5e4], [3]]
    truth = mass / 5e4 + np.sin(2 * angle)
    table = np.column_stack([mass, angle, truth + rng.normal(0, 0.02, 120)])
    upload(page, "mass,angle,load\n" + "\n".join(",".join(map(str, row)) for row in table))
    page.get_by_role("radio", name="Regression").check()
    wait_until_idle(page)
    assert count_pixels(page, BLUE, "#band") > 300
    assert get_numbers(download_rows(page), "prediction") == pytest.approx(truth, abs=0.1)


def test_mixed_table_is_labeled_as_by_client(page):
    frame, _ = make_passengers()
    upload(page, frame.to_csv(index=False))
    expect(page.locator("#notes")).to_contain_text('in "age"')
    with pytest.warns(FraclapWarning, match="Missing cells"):
        expected = LocalClient().propagate(frame, "outcome").predictions.tolist()
    assert get_column(download_rows(page), "prediction") == expected
    page.locator("#features").get_by_label("deck").uncheck()
    wait_until_idle(page)
    assert get_column(download_rows(page), "prediction") != expected


def write_workbook(**frames):
    with pd.ExcelWriter(file := io.BytesIO(), engine="xlsxwriter") as writer:
        for name, frame in frames.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return file.getvalue()


PATCHES = pd.read_csv(io.StringIO(CAT_AND_DOG))


@pytest.mark.parametrize(
    ("name", "write_frame", "read_frame"),
    [
        ("a.parquet", pd.DataFrame.to_parquet, pd.read_parquet),
        (
            "a.jsonl",
            partial(pd.DataFrame.to_json, orient="records", lines=True),
            partial(pd.read_json, lines=True),
        ),
        (
            "a.txt",
            lambda frame: frame.to_csv(sep="\t", index=False).encode("utf-16"),
            partial(pd.read_csv, sep="\t", encoding="utf-16"),
        ),
    ],
)
def test_file_is_downloaded_in_its_own_format(page, name, write_frame, read_frame):
    upload(page, write_frame(PATCHES), name=name)
    label_middle_point(page, "föx")
    output = read_frame(io.BytesIO(download_bytes(page)))
    assert output["species"].dropna().tolist() == ["cat", "föx", "dog"]
    assert output["prediction"][::PATCH_SIZE].tolist() == ["cat", "föx", "dog"]


def test_npy_array_is_labeled_and_downloaded_as_csv(page):
    np.save(file := io.BytesIO(), PATCHES[["x", "y"]].to_numpy())
    upload(page, file.getvalue(), name="a.npy")
    label_middle_point(page, "fox")
    assert download_rows(page)[MIDDLE_ROW]["label"] == "fox"


def test_each_sheet_of_a_workbook_has_its_own_edits(page):
    birds = PATCHES.replace({"cat": "owl", "dog": "hen"})
    upload(page, write_workbook(Pets=PATCHES, Birds=birds), name="a.xlsx")
    label_middle_point(page, "fox")
    for sheet, expected in {"Birds": ["owl", "hen"], "Pets": ["cat", "fox", "dog"]}.items():
        page.get_by_label("Sheet").select_option(sheet)
        wait_until_idle(page)
        output = tables.open_sheet(download_bytes(page), TableOptions(sheet=sheet))
        assert list(filter(None, tables.read_labels(output, "species"))) == expected


def test_repeated_free_text_is_not_the_label_column(page):
    replies = ["My card has not arrived yet", "I was charged twice for this", ""]
    frame = PATCHES[["x", "y"]].assign(reply=replies * PATCH_SIZE)
    upload(page, frame.to_csv(index=False))
    expect(page.get_by_label("Label column")).to_have_value("")
    label_middle_point(page, "fox")
    rows = download_rows(page)
    assert (get_column(rows, "reply"), rows[MIDDLE_ROW]["label"]) == (replies * PATCH_SIZE, "fox")


@pytest.mark.parametrize(
    ("header", "format_x", "missing_rows"),
    [
        ("dose,response", str, [3, 8]),
        ("date,value", "2024-03-{:02}".format, [3, 8]),
        ("date,value", "2024-03-{:02}".format, []),
    ],
)
def test_two_column_series_opens_as_regression(page, header, format_x, missing_rows):
    lines = [f"{format_x(x)},{'' if x in missing_rows else 10 * x}" for x in range(1, 13)]
    upload(page, "\n".join([header, *lines]))
    expect(page.get_by_role("radio", name="Regression")).to_be_checked()
    assert get_numbers(download_rows(page), "prediction")[[2, 7]] == pytest.approx([30, 80], abs=1)


@pytest.mark.parametrize("first_name", ["1", ""], ids=["repeated", "numbered"])
def test_one_of_two_columns_called_1_can_be_excluded(page, first_name):
    frame = PATCHES[["y", "x", "species"]].set_axis([first_name, "1", "species"], axis=1)
    upload(page, frame.to_csv(index=False))
    page.get_by_text("If the file is misread").click()
    page.get_by_label("Header").select_option("Has one")
    wait_until_idle(page)
    set_slider_value(page, "Radius ε", 1.5)
    for number, is_unreached in ((1, True), (2, False)):
        checkbox = page.locator("#features").get_by_label(f"1 (column {number})")
        checkbox.uncheck()
        wait_until_idle(page)
        # Only x, which is column 2, separates the middle patch from the labels.
        assert (download_rows(page)[MIDDLE_ROW]["prediction"] == "") == is_unreached
        checkbox.check()
        wait_until_idle(page)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("a;b;label\n1,250;2;x\n3,500;4;y\n7,125;9;\n".replace(";", "\t"), "“Decimal mark”"),
        ("name,label\nA1,x\nB2,y\nC3,\nD4,\n", "“Features”"),
        ("Title\nx,z,price\n0.5,1.5,1.5\n1.5,,2.5\n2.5,3.5,\n3.5,0.5,4.75\n", "ow 4"),
    ],
)
def test_reading_error_names_controls_and_file_rows(page, table, expected):
    upload(page, table, "failed")
    expect(page.get_by_role("alert")).to_contain_text(expected)
    expect(page.get_by_role("alert")).not_to_contain_text("`")
    expect(page.get_by_label("Decimal mark")).to_be_visible()


@pytest.mark.parametrize(
    ("name", "expected"), [("a.b.tsv", "a.b-predicted.tsv"), ("a.data", "a.data-predicted.csv")]
)
def test_download_is_named_after_the_file(page, name, expected):
    upload(page, CAT_AND_DOG, name=name)
    page.evaluate("""() => {
        HTMLAnchorElement.prototype.click = function () { document.title = this.download; };
    }""")
    page.keyboard.press("d")
    expect(page).to_have_title(expected)
