"""Accounts, browser sessions and API tokens."""

import hashlib
import re
import secrets
import threading
import time
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select, update
from sqlalchemy.exc import IntegrityError

from sixdof.server.database import Database
from sixdof.server.refusals import DAY, Refusal, checked_text, return_turn, take_turn
from sixdof.server.schema import Credential, User
from sixdof.server.settings import Settings

SESSION_SECONDS = 14 * DAY
SHORTEST_PASSWORD, _LONGEST_PASSWORD = 10, 256
_MOST_TOKENS = 20
_LOG_IN_SECONDS = 900
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,31}")

_HASHER = PasswordHasher()
_HASHING = threading.Semaphore(4)  # Each takes 64 MB.


def sign_up(
    db: Database, settings: Settings, name: str, password: str, invitation: str, address: str
) -> User:
    if not _NAME.fullmatch(name := name.strip()):
        raise Refusal("a name is 2 to 32 of the letters A to Z, digits, '.', '-' and '_'")
    _check_password(password)
    with db.begin() as session:
        what = "sign-ups a day from one address"
        take_turn(session, f"sign-up {address}", settings.signups_per_day, DAY, what)
    if settings.invitation and not same(invitation.strip(), settings.invitation):
        raise Refusal("the invitation code is wrong", 403)
    user = User(name=name, folded_name=name.lower(), password_hash=_hashed(password))
    try:
        with db.begin() as session:
            session.add(user)
    except IntegrityError:
        raise Refusal(f"the name {name} is taken", 409) from None
    return user


def log_in(db: Database, name: str, password: str, address: str) -> User:
    """Each try is counted before it is judged, so that many at once gain nothing."""
    name = name.strip().lower() if _NAME.fullmatch(name.strip()) else ""
    # The tightest limit is for one name and address, so that a stranger locks nobody out with it.
    limits = {f"log-in {name} {address}": 5, f"log-in from {address}": 30, f"log-in as {name}": 100}
    with db.begin() as session:
        for counter, limit in limits.items():
            take_turn(session, counter, limit, _LOG_IN_SECONDS, "failed log-ins")
        user = session.scalar(select(User).where(User.folded_name == name))
    try:
        stored = user.password_hash if user else _nobodys_hash()
        with _HASHING:
            _HASHER.verify(stored, _normal(password))
    except VerificationError:
        user = None
    if user is None:
        raise Refusal("the name or the password is wrong", 403)
    with db.begin() as session:
        for counter in limits:
            return_turn(session, counter)
    return user


def set_password(db: Database, name: str, password: str) -> None:
    """Also ends the account's sessions and revokes its tokens."""
    _check_password(password)
    change = update(User).where(User.folded_name == name.lower())
    change = change.values(password_hash=_hashed(password))
    with db.begin() as session:
        if not (user_id := session.scalar(change.returning(User.id))):
            raise Refusal(f"there is no account named {name}", 404)
        session.execute(delete(Credential).where(Credential.user_id == user_id))


def start_session(db: Database, user: User) -> str:
    secret, now = new_secret(), time.time()
    with db.begin() as session:
        session.execute(delete(Credential).where(Credential.expires < now))
        session.add(
            Credential(user_id=user.id, digest=digest(secret), expires=now + SESSION_SECONDS)
        )
    return secret


def end_session(db: Database, secret: str) -> None:
    with db.begin() as session:
        session.execute(delete(Credential).where(Credential.digest == digest(secret)))


def create_token(db: Database, user: User, label: str) -> str:
    if len(tokens(db, user)) >= _MOST_TOKENS:
        raise Refusal(f"an account has at most {_MOST_TOKENS} tokens; revoke one", 409)
    secret, label = f"sixdof_{new_secret()}", checked_text("token's label", label, 60)
    with db.begin() as session:
        session.add(Credential(user_id=user.id, digest=digest(secret), label=label))
    return secret


def tokens(db: Database, user: User) -> list[Credential]:
    own = select(Credential).where(Credential.user_id == user.id, Credential.expires.is_(None))
    with db() as session:
        return list(session.scalars(own.order_by(Credential.created)))


def revoke_token(db: Database, user: User, token_id: str) -> None:
    with db.begin() as session:
        session.execute(
            delete(Credential).where(Credential.id == token_id, Credential.user_id == user.id)
        )


def holder_of(db: Database, secret: str, *, token: bool) -> User | None:
    """A token opens no browser session, nor a session's cookie the API."""
    valid = Credential.expires.is_(None) if token else Credential.expires > time.time()
    with db() as session:
        return session.scalar(
            select(User).join(Credential).where(Credential.digest == digest(secret), valid)
        )


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """256 random bits cannot be guessed, so they need no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def same(a: str, b: str) -> bool:
    return secrets.compare_digest(digest(a), digest(b))


def _check_password(password: str) -> None:
    if not SHORTEST_PASSWORD <= len(password) <= _LONGEST_PASSWORD:
        raise Refusal(f"a password has {SHORTEST_PASSWORD} to {_LONGEST_PASSWORD} characters")


def _normal(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def _hashed(password: str) -> str:
    with _HASHING:
        return _HASHER.hash(_normal(password))


@cache
def _nobodys_hash() -> str:
    """So that an unknown name takes as long as a wrong password."""
    return _hashed(new_secret())
