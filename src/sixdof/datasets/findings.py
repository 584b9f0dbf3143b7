"""What a check of a data set finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from sixdof.errors import SixdofError


class Finding(NamedTuple):
    severity: Literal["error", "warning"]
    """An error stops a tool or falsifies a score. A warning is probably not intended."""
    kind: str
    message: str
    """The place, the fault and the mend."""


class Findings(list[Finding]):
    def error(self, kind: str, message: object) -> None:
        self.append(Finding("error", kind, str(message)))

    def warning(self, kind: str, message: object) -> None:
        self.append(Finding("warning", kind, str(message)))

    @contextmanager
    def catching(self, kind: str) -> Iterator[None]:
        """What a reader refuses is a finding, and the check goes on after the block."""
        try:
            yield
        except SixdofError as error:
            self.error(kind, error)
