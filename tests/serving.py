"""Servers and their users, for the tests of the server."""

import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager

import psycopg
import pytest
from sqlalchemy import make_url

PASSWORD = "a long password"
BOTH_DATABASES = ["sqlite", "postgresql"]


@contextmanager
def new_database(kind, folder):
    if kind == "sqlite":
        yield str(folder / "server.db")
        return
    if not (admin := os.environ.get("SIXDOF_TEST_POSTGRES")):
        pytest.skip(
            "SIXDOF_TEST_POSTGRES is not the URL of a PostgreSQL server to make databases in"
        )
    name = f"sixdof_test_{secrets.token_hex(4)}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(admin).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def server_process(address, *options):
    """`sixdof serve` on a free port: the process and its URL."""
    command = ["serve", "--database", address, "--port", 0, "--json", *options]
    words = [sys.executable, "-m", "sixdof", *map(str, command)]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()


class Person:
    """A browser with its cookie and, once signed up, a token."""

    def __init__(self, client, name=None):
        self.client, self.headers = client, {}
        if name:
            assert self.form("/signup", username=name, password=PASSWORD).status_code == 303
            page = self.form("/account/tokens", label="test").text
            self.token = re.search(r'id="token">([^<]+)', page)[1]
            self.headers = {"Authorization": f"Bearer {self.token}"}

    def get(self, path, **query):
        return self.call("GET", path, params=query or None)

    def call(self, verb, path, **options):
        return self.client.request(
            verb, path, headers=self.headers, follow_redirects=False, **options
        )

    def csrf(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/login").text)[1]

    def form(self, path, files=None, **fields):
        return self.call("POST", path, data={"csrf": self.csrf()} | fields, files=files)

    def upload(self, content, filename="mine.csv", **fields):
        data = {"method": "Mine", "modality": "rgbd", "unseen": False} | fields
        data = {key: value for key, value in data.items() if value is not None}
        return self.call("POST", "/api/submissions", data=data, files={"file": (filename, content)})
