"""Sending results to an evaluation server. This needs no extra."""

import os
import time
from pathlib import Path
from typing import Any

import httpx2

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath
from sixdof.formats.results_csv import parse_results_name, result_name

_TIMEOUT_S, _LONGEST_PAUSE_S = 600, 2.0


def submit_results(
    results: StrPath,
    server: str,
    *,
    token: str | None = None,
    dataset: str | None = None,
    task: str | None = None,
    method: str | None = None,
    modality: str | None = None,
    unseen: bool | None = None,
    publish: bool = False,
    wait: bool = True,
) -> dict[str, Any]:
    """Upload a file and `wait` for its scores. Gives the submission as the API does, and its `url`.

    `token` is by default $SIXDOF_TOKEN. A name like `method_lmo-test.csv` gives `method` and
    `dataset`. `dataset` and `task` are needed only where the server has several, and `modality`
    and `unseen` only for a new method. Sending a file again makes no second submission.
    """
    token = (token or os.environ.get("SIXDOF_TOKEN", "")).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise SixdofError("no usable token; make one on your account's page, and set SIXDOF_TOKEN")
    if not server.startswith(("http://", "https://")):
        raise SixdofError(f"the server is {server!r}, expected an address like https://HOST")
    named, _ = parse_results_name(results)
    own_name = result_name(results).partition("_")[0] if named else result_name(results)
    fields = {"dataset": dataset or named, "task": task, "method": method or own_name}
    given = fields | {"modality": modality, "unseen": unseen, "publish": publish}
    data = {key: value for key, value in given.items() if value is not None}
    with located(results):
        file = Path(results).open("rb")  # noqa: SIM115
    api, headers = f"{server.rstrip('/')}/api/submissions", {"Authorization": f"Bearer {token}"}
    try:
        with file, httpx2.Client(headers=headers, timeout=_TIMEOUT_S) as client:
            submission = _answer(client.post(api, data=data, files={"file": file}), server)
            pause = 0.05
            while wait and submission["state"] == "queued":
                time.sleep(pause := min(1.1 * pause, _LONGEST_PAUSE_S))
                submission = _answer(client.get(f"{api}/{submission['id']}"), server)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise SixdofError(f"{server}: no answer ({error}); it is safe to submit again") from None
    url = f"{server.rstrip('/')}/submissions/{submission['id']}"
    if submission["error"]:
        raise SixdofError(f"{url}: {submission['error']}")
    return submission | {"url": url}


def _answer(response: httpx2.Response, server: str) -> dict[str, Any]:
    try:
        content = dict(response.json())
    except (ValueError, TypeError):
        content = {}
    if response.is_success and "state" in content:
        return content
    status = f"{response.status_code} {response.reason_phrase}"
    raise SixdofError(content.get("detail", f"{server}: not a sixdof server's answer ({status})"))
