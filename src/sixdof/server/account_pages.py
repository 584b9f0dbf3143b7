"""The pages for signing up, logging in, and one's own account."""

from typing import Annotated, TypeAlias

from fastapi import APIRouter, Depends, Form, Response

from sixdof.server import accounts, page_tables, submissions
from sixdof.server.browser import TheVisit, Visit, check_form, see
from sixdof.server.refusals import Refusal
from sixdof.server.views import Id

router = APIRouter()
forms = APIRouter(dependencies=[Depends(check_form)])
Text: TypeAlias = Annotated[str, Form()]


@router.get("/signup")
def sign_up_form(visit: TheVisit) -> Response:
    return visit.page("enter", new=True, username="")


@forms.post("/signup")
def sign_up(
    visit: TheVisit, username: Text = "", password: Text = "", invitation: Text = ""
) -> Response:
    db, settings = visit.server.db, visit.server.settings
    try:
        user = accounts.sign_up(db, settings, username, password, invitation, visit.address)
    except Refusal as refusal:
        return visit.page("enter", refusal, new=True, username=username)
    return visit.enter(user, "/submit")


@router.get("/login")
def log_in_form(visit: TheVisit) -> Response:
    return visit.page("enter", new=False, username="")


@forms.post("/login")
def log_in(visit: TheVisit, username: Text = "", password: Text = "") -> Response:
    try:
        user = accounts.log_in(visit.server.db, username, password, visit.address)
    except Refusal as refusal:
        return visit.page("enter", refusal, new=False, username=username)
    return visit.enter(user, "/account")


@forms.post("/logout")
def log_out(visit: TheVisit) -> Response:
    accounts.end_session(visit.server.db, visit.secret)
    return see("/")


@router.get("/account")
def account(visit: TheVisit) -> Response:
    return _account_page(visit)


@forms.post("/account/tokens")
def create_token(visit: TheVisit, label: Text = "") -> Response:
    try:
        token = accounts.create_token(visit.server.db, visit.member, label)
    except Refusal as refusal:
        return _account_page(visit, refusal)
    return _account_page(visit, new_token=token)


@forms.post("/account/tokens/{id}/revoke")
def revoke_token(visit: TheVisit, id: Id) -> Response:
    accounts.revoke_token(visit.server.db, visit.member, id)
    return see("/account")


@forms.post("/account/password")
def change_password(visit: TheVisit, current: Text = "", password: Text = "") -> Response:
    try:
        user = accounts.log_in(visit.server.db, visit.member.name, current, visit.address)
        accounts.set_password(visit.server.db, user.name, password)
    except Refusal as refusal:
        return _account_page(visit, refusal)
    return visit.enter(user, "/account?changed")


def _account_page(
    visit: Visit, refusal: Refusal | None = None, new_token: str | None = None
) -> Response:
    db, user = visit.server.db, visit.member
    table = page_tables.submissions_table(submissions.own(db, user), with_method=True)
    tokens = accounts.tokens(db, user)
    return visit.page("account", refusal, table=table, tokens=tokens, new_token=new_token)
