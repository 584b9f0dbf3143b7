"""What a participant is told when a request is turned down, and the limits that do so."""

import math
import time
import unicodedata

from sqlalchemy import delete, text, update
from sqlalchemy.orm import Session

from sixdof.errors import SixdofError
from sixdof.server.schema import Counter

HOUR, DAY = 3600, 86400

# One statement in both databases, so that requests at the same moment cannot share a turn.
_COUNT = text("""
    INSERT INTO counters (name, used, expires) VALUES (:name, 1, :expires)
    ON CONFLICT (name) DO UPDATE SET
        used = CASE WHEN counters.expires <= :now THEN 1 ELSE counters.used + 1 END,
        expires = CASE WHEN counters.expires <= :now THEN :expires ELSE counters.expires END
    RETURNING used, expires
""")


class Refusal(SixdofError):
    """The only kind of error whose message reaches a participant."""

    def __init__(self, message: str, status: int = 422, headers: dict[str, str] | None = None):
        super().__init__(message)
        self.status, self.headers = status, headers


def not_found(what: str) -> Refusal:
    """Also for what is someone else's, so that the two cannot be told apart."""
    return Refusal(f"there is no such {what}, or it is private", 404)


def take_turn(session: Session, name: str, limit: int, seconds: int, what: str) -> None:
    """Count one use of `name`, in a span that starts with the first. A rollback returns it."""
    if not limit:
        raise Refusal(f"the organiser has set a limit of 0 {what}", 403)
    now = time.time()
    values = {"name": name, "now": now, "expires": now + seconds}
    used, expires = session.execute(_COUNT, values).one()
    if used > limit:
        minutes = math.ceil((expires - now) / 60)
        wait = f"{minutes} min" if minutes < 120 else f"{math.ceil(minutes / 60)} hours"
        retry = {"Retry-After": str(60 * minutes)}
        raise Refusal(f"the limit of {limit} {what} is reached; try again in {wait}", 429, retry)


def return_turn(session: Session, name: str) -> None:
    session.execute(update(Counter).where(Counter.name == name).values(used=Counter.used - 1))


def forget_old_turns(session: Session) -> None:
    session.execute(delete(Counter).where(Counter.expires < time.time()))


def checked_text(what: str, value: str, longest: int, *, lines: bool = False) -> str:
    """Trimmed, and without control characters. Text of several `lines` may be empty."""
    value = unicodedata.normalize("NFC", value.strip() if lines else " ".join(value.split()))
    if not (lines or value) or len(value) > longest:
        raise Refusal(f"the {what} has {len(value)} characters, expected 1 to {longest}")
    if not "".join(value.split()).isprintable():
        raise Refusal(f"the {what} holds a character that cannot be shown")
    return value
