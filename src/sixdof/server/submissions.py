"""Submissions and methods. Every route reaches them here, where the owner is checked."""

import hashlib
from dataclasses import dataclass
from typing import BinaryIO

from sqlalchemy import ColumnElement, delete, false, select, update
from sqlalchemy.orm import Session, undefer

from sixdof.formats.results_csv import parse_results_name
from sixdof.server import benchmarks, intake
from sixdof.server.database import Database
from sixdof.server.refusals import DAY, HOUR, Refusal, checked_text, not_found, take_turn
from sixdof.server.schema import IS_PUBLIC, Benchmark, Method, State, Submission, Upload, User
from sixdof.server.settings import MODALITIES, Settings

_SPARE_UPLOADS_PER_HOUR = 200


@dataclass(frozen=True)
class Entry:
    """What comes with a file. `modality` and `unseen` are needed only for a new method."""

    method: str
    modality: str | None
    unseen: bool | None
    publish: bool
    filename: str


def accept(
    db: Database, settings: Settings, user: User, benchmark: Benchmark, entry: Entry, file: BinaryIO
) -> tuple[Submission, bool]:
    """Store and queue an upload, and say whether it is new.

    The same file for the same method and benchmark is the same submission, so a retry is safe.
    """
    name = checked_text("method's name", entry.method, 60)
    filename = "".join(filter(str.isprintable, entry.filename))[-120:] or "results"
    named, split = parse_results_name(filename)
    if named == benchmark.dataset and not (own := benchmark.source["split"]).startswith(split):
        raise Refusal(f"{filename} is named for the split {split}, but {named} here is {own}")
    with db.begin() as session:
        limit = _SPARE_UPLOADS_PER_HOUR + settings.submissions_per_day
        take_turn(session, f"upload {user.id}", limit, HOUR, "uploads an hour")
    with intake.checked(file, filename, benchmark.task, settings) as content, db.begin() as session:
        digest = hashlib.sha256(content).hexdigest()
        # Writing the account's row makes its uploads take turns from here on.
        session.execute(update(User).where(User.id == user.id).values(name=User.name))
        method = _method_named(session, user, name, entry)
        keys = {"method_id": method.id, "benchmark_id": benchmark.id, "digest": digest}
        earlier = session.scalar(select(Submission).filter_by(**keys))
        submission = earlier or Submission(
            **keys, filename=filename.removesuffix(".gz"), published=False
        )
        submission.published |= entry.publish
        if not earlier:
            what = f"submissions a day to {benchmark.dataset} ({benchmark.task})"
            counter = f"submit {user.id} {benchmark.id}"
            take_turn(session, counter, settings.submissions_per_day, DAY, what)
            session.add(submission)
            session.flush()
            session.add(Upload(submission_id=submission.id, content=content))
    return visible(db, user, submission.id), not earlier


def visible(db: Database, user: User | None, submission_id: str) -> Submission:
    query = select(Submission).where(Submission.id == submission_id, _owned(user) | IS_PUBLIC)
    with db() as session:
        if found := session.scalar(query.options(undefer(Submission.details))):
            return found
    raise not_found("submission")


def own(db: Database, user: User) -> list[Submission]:
    return _newest_first(db, _owned(user))


def file_of(db: Database, user: User, submission_id: str) -> tuple[str, bytes]:
    """Publishing shares the scores. The file stays its owner's."""
    query = select(Submission.filename, Upload.content).join(Upload)
    with db() as session:
        if found := session.execute(query.where(_is(submission_id, user))).first():
            return found.filename, found.content
    raise not_found("submission")


def set_published(db: Database, user: User, submission_id: str, published: bool) -> None:
    change = update(Submission).where(_is(submission_id, user)).values(published=published)
    with db.begin() as session:
        if not session.scalar(change.returning(Submission.id)):
            raise not_found("submission")


def remove(db: Database, user: User | None, submission_id: str) -> None:
    """As its owner, or without a `user` as the organiser. It still counts for the day."""
    which = _is(submission_id, user) if user else Submission.id == submission_id
    with db.begin() as session:
        if not session.scalar(delete(Submission).where(which).returning(Submission.id)):
            raise not_found("submission")


def requeue(db: Database, *, only_failed: bool) -> int:
    for benchmark in benchmarks.listed(db):
        benchmarks.dataset_of(benchmark)  # Scores that cannot be made anew stay as they are.
    which = [Submission.state == State.FAILED.value] * only_failed
    change = update(Submission).where(*which).values(state=State.QUEUED.value, tries=0)
    with db.begin() as session:
        session.execute(update(Benchmark).values(revision=Benchmark.revision + 1))
        return len(session.scalars(change.returning(Submission.id)).all())


def method_with_submissions(
    db: Database, user: User | None, method_id: str
) -> tuple[Method, list[Submission]]:
    """A method is as private as its submissions."""
    found = _newest_first(db, (Submission.method_id == method_id) & (_owned(user) | IS_PUBLIC))
    if not found:
        raise not_found("method")
    return found[0].method, found


def describe_method(
    db: Database, user: User, method_id: str, modality: str, unseen: bool, description: str
) -> None:
    description = checked_text("description", description, 4000, lines=True)
    change = update(Method).where(Method.id == method_id, Method.user_id == user.id)
    change = change.values(modality=modality, unseen=unseen, description=description)
    with db.begin() as session:
        if not session.scalar(change.returning(Method.id)):
            raise not_found("method")


def _owned(user: User | None) -> ColumnElement[bool]:
    if user is None:
        return false()
    return Submission.method_id.in_(select(Method.id).where(Method.user_id == user.id))


def _is(submission_id: str, user: User) -> ColumnElement[bool]:
    return (Submission.id == submission_id) & _owned(user)


def _newest_first(db: Database, which: ColumnElement[bool]) -> list[Submission]:
    query = select(Submission).where(which).order_by(Submission.created.desc())
    with db() as session:
        return list(session.scalars(query))


def _method_named(session: Session, user: User, name: str, entry: Entry) -> Method:
    method = session.scalar(select(Method).filter_by(user_id=user.id, name=name))
    if method and session.scalar(select(Submission.id).filter_by(method_id=method.id).limit(1)):
        if entry.modality not in (None, method.modality) or entry.unseen not in (
            None,
            method.unseen,
        ):
            raise Refusal(
                f"your method {name} takes {MODALITIES[method.modality]} input and "
                f"{'unseen' if method.unseen else 'seen'} objects; "
                "change that on its page, or use another name",
                409,
            )
        return method
    if entry.modality is None or entry.unseen is None:
        raise Refusal(
            f"{name} is a new method, so give its modality (rgb, rgbd or depth) "
            "and say whether its objects are seen or unseen in training"
        )
    method = method or Method(user_id=user.id, name=name)
    method.modality, method.unseen = entry.modality, entry.unseen
    session.add(method)
    session.flush()
    return method
