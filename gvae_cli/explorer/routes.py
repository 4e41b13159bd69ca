"""What the page asks of a model."""

from secrets import token_hex
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response

from gvae_cli.api import Model
from gvae_cli.core import Results, UserError
from gvae_cli.explorer import downloads, starts
from gvae_cli.explorer.held_out import HeldOutStrip
from gvae_cli.explorer.starts import NamedStart

MAX_UPLOAD, MOST_STARTS = 2**25, 16
Token = Annotated[str, Body()]
DialValues = Annotated[dict[str, str | float], Body()]
"""As `--set` takes them."""


async def uploaded(request: Request) -> bytes:
    file = bytearray()
    async for chunk in request.stream():
        if len(file) + len(chunk) > MAX_UPLOAD:
            raise UserError(f"That file is over the limit of {MAX_UPLOAD >> 20} MB.")
        file += chunk
    return bytes(file)


def routes(model: Model) -> APIRouter:
    router, trained = APIRouter(), model.trained
    strip, held = HeldOutStrip(trained), dict[str, NamedStart]()

    def hold(chosen: NamedStart) -> Results:
        original = starts.view(trained, chosen.start, {})
        held[token := token_hex(16)] = chosen
        for old in list(held)[:-MOST_STARTS]:
            held.pop(old, None)
        return {"token": token, "name": chosen.name, "file": chosen.file is not None, "original": original}

    def recall(token: str) -> NamedStart:
        """The page answers a 410 by sending its start again."""
        if (chosen := held.get(token)) is None:
            raise HTTPException(410, "That image is no longer held. Open it again.")
        return chosen

    @router.get("/held-out")
    def held_out(first: Annotated[int, Query(ge=0)] = 0) -> Results | None:
        return strip.listed(first)

    @router.post("/start/random")
    def start_random(seed: int) -> Results:
        return hold(starts.from_seed(trained, seed))

    @router.post("/start/held-out")
    def start_held_out(row: int) -> Results:
        return hold(strip.start(row))

    @router.post("/start/file")
    def start_file(name: Annotated[str, Query(min_length=1)], file: Annotated[bytes, Depends(uploaded)]) -> Results:
        return hold(starts.from_file(trained, name, file))

    @router.post("/edit")
    def edit(token: Token, values: DialValues) -> Results:
        return starts.view(trained, recall(token).start, values)

    @router.post("/download")
    def download(token: Token, values: DialValues) -> Response:
        name, contents = downloads.download(model, recall(token), values)
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
        return Response(contents, headers=headers, media_type="application/octet-stream")

    return router
