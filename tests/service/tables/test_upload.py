"""Tables as the body of POST /v1/graphs."""

import numpy as np
import pytest

POINTS = (np.random.default_rng(3).normal(size=(40, 2)) * [1, 3000]).round(2)
CSV = "id,depth,price,kind\n" + "".join(
    f"{row},{x},{y},{row if row < 2 else ''}\n" for row, (x, y) in enumerate(POINTS)
)


def upload_csv(http, content, query="label_column=kind", **headers):
    headers = {"Content-Type": "text/csv; charset=utf-8", **headers}
    return http.post(f"/v1/graphs?{query}", content=content.encode(), headers=headers)


def test_upload_stores_graph_of_features_and_reports_reading(http):
    expected = http.post("/v1/graphs", json={"points": POINTS.tolist()}).json()
    european = "\ufeffPrices\r\n" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    assert upload_csv(http, european).json()["id"] == expected["id"]
    graph = upload_csv(http, CSV).json()
    assert graph["id"] == expected["id"]
    messages = {warning["code"]: warning["message"] for warning in graph["diagnostics"]["warnings"]}
    assert '"depth", "price"' in messages["columns_used"]
    stored = http.get(f"/v1/graphs/{graph['id']}").json()["diagnostics"]["warnings"]
    assert [warning["code"] for warning in stored] == ["standardized"]


def test_options_come_from_query(http):
    graph = upload_csv(http, CSV, "columns=price,depth&standardize=false&neighbors=4").json()
    expected = http.post(
        "/v1/graphs",
        json={"points": POINTS[:, ::-1].tolist(), "neighbors": 4, "standardize": False},
    )
    assert graph["id"] == expected.json()["id"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("label_column=kind&ignore=sort", {"code": "no_such_column", "field": "ignore"}),
        ("label_column=sort", {"code": "no_such_column"}),
        ("label_column=kind&nearest=3", {"code": "unknown_field", "field": "nearest"}),
        ("header=perhaps", {"code": "invalid_value", "field": "header"}),
        ("decimal=x", {"code": "invalid_value", "field": "decimal"}),
    ],
)
def test_invalid_upload_returns_422(http, query, expected):
    response = upload_csv(http, CSV, query)
    assert response.status_code == 422
    assert response.json()["error"].items() >= expected.items()


def test_table_options_in_query_are_parsed_by_type(http):
    content = "1;2;3\n1,234;5;7\n2,345;9;8\n"
    graph = upload_csv(http, content, "header=true&decimal=,&ignore=2&ignore=3").json()
    assert graph["id"] == http.post("/v1/graphs", json={"points": [1.234, 2.345]}).json()["id"]
