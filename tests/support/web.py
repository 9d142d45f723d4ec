"""Small tables for the web page, and actions on it."""

from tests.support.browser import wait_until_idle

PATCH_SIDE = 5
PATCH_SIZE = PATCH_SIDE**2
BLUE, GRAY = [37, 99, 201], [158, 165, 177]


def make_patch_table(labels=None, count=3):
    """Return a CSV of square patches spaced along the x axis. `labels` maps a row to its cell."""
    lines = ["name,x,y,species"]
    for row in range(count * PATCH_SIZE):
        patch, (x, y) = row // PATCH_SIZE, divmod(row % PATCH_SIZE, PATCH_SIDE)
        label = (labels or {}).get(row, "")
        lines.append(f"item {row},{10 * patch + x + 0.5},{y + 0.5},{label}")
    return "\n".join(lines) + "\n"


CAT_AND_DOG = make_patch_table({0: "cat", 2 * PATCH_SIZE: "dog"})
MIDDLE_ROW = PATCH_SIZE + PATCH_SIZE // 2
"""The row at the center of the plot, with three patches."""


def get_diagnostics(page):
    names, values = (page.locator(f"#diagnostics {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def get_column(rows, name):
    return [row[name] for row in rows]


def label_middle_point(page, name):
    page.click("#scatter")
    type_class(page, name)
    wait_until_idle(page)


def type_class(page, text):
    page.keyboard.type(f"\n{text}\n")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def press_until_focused(page, element_id, key="Tab"):
    for _ in range(40):
        page.keyboard.press(key)
        if page.evaluate("document.activeElement.id") == element_id:
            return
    raise AssertionError(f"{key} never reaches {element_id}")


def get_selected_row(page):
    """Return the zero-based row of a file whose header is its first line."""
    return int(page.inner_text("#point-title").removeprefix("Row ").replace(",", "")) - 2


def get_class_options(page):
    return page.locator("#point-classes .class-name").all_text_contents()


def get_class_keys(page):
    """Return the key of each class, or the empty string. A row must be selected."""
    keys = page.locator("#point-classes kbd").all_text_contents()
    return dict(zip(get_class_options(page), keys, strict=True))


def get_classes(page):
    return page.locator("#classes .class-name").all_text_contents()


def rename_class(page, name, new_name):
    page.locator("#classes").get_by_role("button", name=name, exact=True).click()
    page.keyboard.type(f"{new_name}\n")
    wait_until_idle(page)


def set_network(page, **conditions):
    """Set fields of `network` in tests/web/network.js."""
    page.evaluate("(conditions) => { Object.assign(network, conditions); }", conditions)


def set_slider_value(page, name, value, state="ready"):
    field = page.get_by_label(f"{name}, exactly")
    field.press("Control+a")
    field.press_sequentially(f"{value}\n")
    field.blur()
    wait_until_idle(page, state)


def count_pixels(page, color, canvas="#scatter"):
    """Count the canvas's pixels that have exactly `color`."""
    script = """(canvas, [red, green, blue]) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        let count = 0;
        for (let i = 0; i < data.length; i += 4) {
            count += data[i] === red && data[i + 1] === green && data[i + 2] === blue;
        }
        return count;
    }"""
    return page.locator(canvas).evaluate(script, color)


def capture_plot(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.locator("#scatter").evaluate("canvas => canvas.toDataURL()")


def draw_sample(page, size, precision=95):
    """Start a certificate by keyboard."""
    press_keys(page, "c", "Shift+Tab", "Shift+Tab", "Control+a")
    page.keyboard.type(str(precision))
    press_keys(page, "Tab", "Tab", "Control+a")
    page.keyboard.type(f"{size}\n")
    page.wait_for_selector("body.verifying")
