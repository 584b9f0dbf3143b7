"""What the organiser may set, and the words that participants choose from."""

from dataclasses import dataclass

from sixdof.errors import SixdofError

DEFAULT_DATABASE = "sixdof-server.db"
MODALITIES = {"rgb": "RGB", "rgbd": "RGB-D", "depth": "Depth"}

_LARGEST_UPLOAD_MB = 400  # PostgreSQL sends bytes as twice as much text, and at most 1 GB.


@dataclass(frozen=True, kw_only=True)
class Settings:
    title: str = "Pose benchmark"
    submissions_per_day: int = 5
    """For each account, data set and task."""
    upload_mb: int = 200
    rows: int = 1_000_000
    signups_per_day: int = 30
    """From one address."""
    invitation: str | None = None
    """A code without which nobody can sign up."""
    threads: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.upload_mb <= _LARGEST_UPLOAD_MB:
            raise SixdofError(
                f"the upload limit is {self.upload_mb} MB, expected 1 to {_LARGEST_UPLOAD_MB}"
            )

    @property
    def upload_bytes(self) -> int:
        return self.upload_mb * 10**6
