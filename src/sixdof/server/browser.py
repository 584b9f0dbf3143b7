"""A browser's visit: who it is, the guard on its forms, and the page that answers it."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from fastapi import Depends, Form, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from sixdof.evaluate.tasks import TITLES
from sixdof.report.pages import environment
from sixdof.server import accounts
from sixdof.server.context import Server, TheServer
from sixdof.server.refusals import Refusal
from sixdof.server.schema import User
from sixdof.server.settings import MODALITIES
from sixdof.server.views import moment

COOKIE = "sixdof_session"

_TEMPLATES = environment("sixdof.server")
_TEMPLATES.globals |= {"TITLES": TITLES, "MODALITIES": MODALITIES, "moment": moment}
_TEMPLATES.globals["SHORTEST_PASSWORD"] = accounts.SHORTEST_PASSWORD


@dataclass(frozen=True)
class Visit:
    server: Server
    request: Request
    secret: str
    """The cookie. It is random before the log-in too, so that every form can be tied to it."""
    user: User | None

    @property
    def csrf(self) -> str:
        return accounts.digest(f"form {self.secret}")

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def member(self) -> User:
        """The user; a guest is sent to log in."""
        if self.user is None:
            raise HTTPException(303, headers={"Location": "/login"})
        return self.user

    def page(self, name: str, refusal: Refusal | None = None, **values: Any) -> Response:
        html = _TEMPLATES.get_template(f"{name}.html").render(
            visit=self, settings=self.server.settings, refusal=refusal, **values
        )
        response = HTMLResponse(html, *((refusal.status, refusal.headers) if refusal else ()))
        # A form from another site comes without the cookie, and must not replace it.
        is_new = COOKIE not in self.request.cookies and self.request.method == "GET"
        return self._with_cookie(response, self.secret) if is_new else response

    def enter(self, user: User, address: str) -> Response:
        """Start a session, under a cookie that nobody can have seen before."""
        accounts.end_session(self.server.db, self.secret)
        return self._with_cookie(see(address), accounts.start_session(self.server.db, user))

    def _with_cookie(self, response: Response, secret: str) -> Response:
        secure = self.request.url.scheme == "https"
        response.set_cookie(COOKIE, secret, accounts.SESSION_SECONDS, secure=secure, httponly=True)
        return response


def see(address: str) -> Response:
    return RedirectResponse(address, 303)


def visit_of(server: TheServer, request: Request) -> Visit:
    secret = request.cookies.get(COOKIE)
    user = accounts.holder_of(server.db, secret, token=False) if secret else None
    return Visit(server, request, secret or accounts.new_secret(), user)


TheVisit: TypeAlias = Annotated[Visit, Depends(visit_of)]


async def check_form(visit: TheVisit, csrf: Annotated[str, Form()] = "") -> None:
    """A neighbouring port or subdomain can plant a cookie, so the browser's word counts too."""
    foreign = visit.request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if foreign or not accounts.same(csrf, visit.csrf):
        raise Refusal("this form is out of date or came from another site; open it again", 403)
