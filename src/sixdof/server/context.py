"""What every route works with."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias
from urllib.parse import quote

from fastapi import Depends, Request, Response, UploadFile

from sixdof.server import benchmarks, submissions
from sixdof.server.database import Database
from sixdof.server.schema import Submission, User
from sixdof.server.settings import Settings
from sixdof.server.submissions import Entry
from sixdof.server.worker import Worker


@dataclass(frozen=True)
class Server:
    db: Database
    settings: Settings
    worker: Worker

    def submit(
        self, user: User, task: str | None, dataset: str | None, entry: Entry, file: UploadFile
    ) -> tuple[Submission, bool]:
        benchmark = benchmarks.the_one(self.db, task, dataset)
        accepted = submissions.accept(self.db, self.settings, user, benchmark, entry, file.file)
        self.worker.wake()
        return accepted


async def _server(request: Request) -> Server:
    return request.app.state.server


TheServer: TypeAlias = Annotated[Server, Depends(_server)]


def download(
    name: str, content: bytes | str, media_type: str = "application/octet-stream"
) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})
