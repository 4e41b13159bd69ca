"""The server behind `gvae explore`."""

from importlib.resources import files
from io import BytesIO
from pathlib import PurePath
from secrets import token_hex
from typing import Annotated

import torch
from fastapi import Body, FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from torch import Tensor

from gvae_cli.core import Results, UserError
from gvae_cli.core.dial import FURTHEST
from gvae_cli.data.pixels import from_pixels
from gvae_cli.data.rasters import read_image
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.trained import Trained
from gvae_cli.render import pictures, traversal
from gvae_cli.storage.runs import local_data

MAX_UPLOAD, MOST_UPLOADS, LARGEST_VIEW = 2**25, 16, 768
POLICY = (
    "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'"
)


def description(trained: Trained) -> Results:
    dials = [dial.model_dump() | {"levels": dial.levels} for dial in trained.dials if dial.kind != "embedding"]
    config = trained.config
    source = (local_data(trained.path, trained.header) or config.data).source
    title = f"{config.backbone.name} on {PurePath(source).name}"
    latents = {"names": trained.names, "spans": [trained.span(slot) for slot in range(len(trained.names))]}
    return {"title": title, "dials": dials, "images": trained.header.data.is_image} | latents


def create_app(trained: Trained) -> FastAPI:
    app = FastAPI(openapi_url=None)
    # A page elsewhere can point a name of its own at the loopback address; the Host header gives that away.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    preprocess, uploads = trained.header.preprocess, dict[str, Start]()

    @app.exception_handler(UserError)
    def refuse(_: Request, error: UserError) -> Response:
        return JSONResponse({"error": str(error)}, 400)

    @app.get("/")
    def page() -> Response:
        text = files("gvae_cli.render").joinpath("explorer.html").read_text(encoding="utf-8")
        return HTMLResponse(text, headers={"Content-Security-Policy": POLICY})

    @app.get("/model")
    def model() -> Results:
        return description(trained)

    @app.get("/random")
    def random(seed: int = 0) -> list[float]:
        return traversal.starting_points(trained, 1, seed % 2**63).z[0].tolist()

    def png(x: Tensor) -> Response:
        pictures.to_image(x, preprocess).save(buffer := BytesIO(), "PNG", compress_level=1)
        return Response(buffer.getvalue(), media_type="image/png")

    def uploaded(token: str) -> Start:
        if token not in uploads:
            raise UserError("That image is no longer held. Open it again.")
        return uploads[token]

    @app.post("/edit")
    def edit(
        start: Annotated[list[float], Body()],
        changes: Annotated[dict[int, float], Body()],
        upload: Annotated[str | None, Body()] = None,
    ) -> Response:
        """`changes` are by each latent's number, from 1. With an `upload`, that image is edited."""
        if len(start) != len(trained.names) or not all(abs(value) <= FURTHEST for value in [*start, *changes.values()]):
            raise UserError(f"Give {len(trained.names)} latents, each within ±{FURTHEST}.")
        return png(counterfactual(trained, uploaded(upload) if upload else Start(torch.tensor([start])), changes)[0])

    @app.post("/encode")
    async def encode(request: Request) -> Results:
        upload = BytesIO()
        async for chunk in request.stream():
            if upload.tell() + len(chunk) > MAX_UPLOAD:
                raise UserError(f"That file is over the limit of {MAX_UPLOAD >> 20} MB.")
            upload.write(chunk)
        given = from_pixels(read_image(upload, "That file"), preprocess, "That file")
        uploads[token := token_hex(16)] = start = Start.showing(trained, [given], LARGEST_VIEW)
        for old in list(uploads)[:-MOST_UPLOADS]:
            del uploads[old]
        return {"latents": start.z[0].tolist(), "upload": token}

    return app
