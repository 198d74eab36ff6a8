"""A mock EHR server. It holds the API key, and issues its page one token per dictation."""

import os
from pathlib import Path

from aiohttp import web

from stapes.client import AsyncClient

client = AsyncClient(os.environ.get("STAPES_SERVER", "127.0.0.1:50051"))
websocket_url = os.environ.get("STAPES_URL", "http://127.0.0.1:8080").replace("http", "ws", 1)


async def serve_page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(Path(__file__).with_name("index.html"))


async def issue_token(_: web.Request) -> web.Response:
    # A real EHR checks the clinician's session here.
    response = await client.access.token("dictation")
    return web.json_response({"url": f"{websocket_url}/transcribe", "token": response.token})


app = web.Application()
app.add_routes([web.get("/", serve_page), web.post("/token", issue_token)])
web.run_app(app, host="127.0.0.1", port=int(os.environ.get("PORT", "3000")))
