"""The web page and the API reference, served from installed files alone."""

from pathlib import Path
from typing import Any, override

from fastapi import FastAPI, Request
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from api_schemas import wire
from service.http.responses import get_path_prefix

_WEB_DIRECTORY = Path(__file__).parent.parent / "web"
# Otherwise a browser would mix cached modules with those of a newer release.
_REVALIDATE = {"Cache-Control": "no-cache"}


class _RevalidatedFiles(StaticFiles):
    @override
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_REVALIDATE)
        return response


def add_static_routes(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_web_page() -> Response:
        return FileResponse(_WEB_DIRECTORY / "index.html", headers=_REVALIDATE)

    @app.get("/openapi.json", include_in_schema=False)
    async def get_openapi_document(request: Request) -> Response:
        servers = {"servers": [{"url": prefix}]} if (prefix := get_path_prefix(request)) else {}
        return Response(wire.encode(app.openapi() | servers), media_type=wire.JSON)

    # Its URLs are relative, like those of the web page, so that both work under a path prefix.
    @app.get("/docs", include_in_schema=False)
    async def get_reference_page() -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="fraclap API",
            swagger_js_url="docs/assets/swagger-ui-bundle.js",
            swagger_css_url="docs/assets/swagger-ui.css",
            swagger_favicon_url="docs/assets/favicon.png",
            swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        )

    app.mount("/static", _RevalidatedFiles(directory=_WEB_DIRECTORY))
    app.mount("/docs/assets", StaticFiles(packages=[("fastapi_offline", "static")]))
