"""What a user's mistake raises."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class SixdofError(ValueError):
    """Input that cannot be used. The message is one line: the file, the place and the mend."""


class SixdofWarning(UserWarning):
    """Input that is used as given, but that its author probably did not intend."""


_held: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


def warn(*complaints: str) -> list[str]:
    """Issue these warnings, and give them back to be kept with the result."""
    for complaint in complaints:
        if (held := _held.get()) is None:
            warnings.warn(complaint, SixdofWarning, stacklevel=4)
        else:
            held.append(complaint)
    return list(complaints)


@contextmanager
def holding_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings in place of issuing them. Filters would affect all threads."""
    token = _held.set(held := list[str]())
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` (a file, an entry in one) in front of the input errors raised inside."""
    try:
        yield
    except SixdofError as error:
        raise SixdofError(f"{place}: {error}") from None
    except OSError as error:
        raise SixdofError(f"{place}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise SixdofError(f"{place}: this is not UTF-8 text; save it as UTF-8") from None
