"""The web application, and running it."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sixdof.errors import located
from sixdof.server import account_pages, accounts, api, pages
from sixdof.server.browser import see, visit_of
from sixdof.server.context import Server
from sixdof.server.database import Database
from sixdof.server.refusals import Refusal
from sixdof.server.settings import Settings
from sixdof.server.worker import Worker

_FORM_BYTES = 2**16
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # Each page states the rest.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(db: Database, settings: Settings) -> FastAPI:
    """An ASGI application, which scores the queue while it runs."""
    server = Server(db, settings, Worker(db, settings.threads))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with server.worker.running():
            yield

    app = FastAPI(
        title=settings.title,
        version=version("sixdof"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's pages load their scripts from another site.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.server = server
    app.add_middleware(_guarded, server)
    for error in (Refusal, HTTPException, RequestValidationError):
        app.add_exception_handler(error, _answer)
    large = APIRouter(max_body_size=settings.upload_bytes + _FORM_BYTES)
    large.include_router(api.uploads)
    large.include_router(pages.uploads, include_in_schema=False)
    small = APIRouter(max_body_size=_FORM_BYTES)
    small.include_router(api.router)
    for router in (pages.router, pages.forms, account_pages.router, account_pages.forms):
        small.include_router(router, include_in_schema=False)
    app.include_router(small)
    app.include_router(large)
    return app


def serve(app: FastAPI, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Until interrupted. `announce` gets the address, once requests to it will be answered."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with located(f"{name}:{port}"):
        listener = socket.create_server((host, port), family=family, backlog=2048)
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{name}:{listener.getsockname()[1]}")
        config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False)
        uvicorn.Server(config).run([listener])


def _answer(request: Request, error: Exception) -> Response:
    """One line for the API, and a page for a browser."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = "the body" if first["type"] == "json_invalid" else first["loc"][-1]
        error = Refusal(f"{place}: {first['msg']}", 404 if "path" in first["loc"] else 422)
    elif isinstance(error, HTTPException):
        if error.status_code == 303 and error.headers:
            return see(error.headers["Location"])
        reason = "there is no such page" if error.status_code == 404 else error.detail
        error = Refusal(reason, error.status_code, dict(error.headers or {}))
    assert isinstance(error, Refusal)
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": str(error)}, error.status, error.headers)
    return visit_of(request.app.state.server, request).page("error", error)


def _guarded(app: ASGIApp, server: Server) -> ASGIApp:
    """Adds our headers, and turns down an upload that is too large or a stranger's, unread."""
    settings = server.settings

    def early_answer(request: Request, length: int) -> Response | None:
        if length > settings.upload_bytes + _FORM_BYTES:  # The routers say so with bare text.
            refusal = Refusal(f"the file is over the limit of {settings.upload_mb} MB", 413)
            return _answer(request, refusal)
        if request.url.path == "/submit" and not visit_of(server, request).user:
            return see("/login")
        if request.url.path == "/api/submissions":
            token = request.headers.get("Authorization", "").partition(" ")[2]
            if not accounts.holder_of(server.db, token, token=True):
                return _answer(request, api.unknown("the token is wrong, revoked or missing"))
        return None

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, answer = dict(scope.get("headers", ())), None
        length = int(headers.get(b"content-length", b"0"))
        if length > _FORM_BYTES or b"transfer-encoding" in headers:
            answer = await run_in_threadpool(early_answer, Request(scope), length)
        await (answer or app)(scope, receive, marked)

    return guarded
