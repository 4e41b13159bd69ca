"""The server: the page's files, and the checks on every request."""

import hashlib
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse

from gvae_cli.api import Model
from gvae_cli.core import UserError
from gvae_cli.data.files import checksum
from gvae_cli.explorer.description import description
from gvae_cli.explorer.routes import MAX_UPLOAD, routes
from gvae_cli.text import inert

TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; style-src 'self'; script-src 'self'; frame-ancestors 'none'"
)
# The next model, or the next release, is served at the same address.
HEADERS = {"Content-Security-Policy": POLICY, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def page_file(name: str) -> Response:
    known = {each.name: each for each in (files("gvae_cli.explorer") / "page").iterdir()}
    if name not in known or (kind := TYPES.get(PurePath(name).suffix)) is None:
        raise HTTPException(404)
    return Response(known[name].read_bytes(), headers=HEADERS, media_type=kind)


def create_app(model: Model) -> FastAPI:
    app = FastAPI(openapi_url=None)
    # A page elsewhere can point a name of its own at the loopback address; the Host header gives that away.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    identity = hashlib.sha256(model.trained.header.model_dump_json().encode() + checksum(model.path)).hexdigest()
    about = description(model.trained) | {"identity": identity, "largestFile": MAX_UPLOAD}

    def require_same_model(x_model: Annotated[str, Header()] = "") -> None:
        """No other site's page can send this header, either."""
        if x_model != identity:
            raise HTTPException(409, f"This address now serves another model: {about['title']}. Reload the page.")

    @app.exception_handler(UserError)
    def refuse(_: Request, error: UserError) -> Response:
        return JSONResponse({"detail": inert(error)}, 400)

    @app.get("/")
    def page() -> Response:
        return page_file("index.html")

    @app.get("/model")
    def describe() -> Response:
        return JSONResponse(about, headers=HEADERS)

    app.get("/page/{name}")(page_file)
    app.include_router(routes(model), dependencies=[Depends(require_same_model)])
    return app


def server_for(model: Model) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(create_app(model), log_level="warning"))
