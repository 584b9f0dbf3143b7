"""The optional dependencies."""

from importlib.util import find_spec

from sixdof.errors import SixdofError

_MODULES = {
    "step": ("cascadio",),
    "synth": ("mujoco",),
    "learn": ("torch", "onnx", "onnxscript"),
    "dinov2": ("torch", "transformers"),
    "cluster": ("distributed",),
    "server": (
        "fastapi",
        "uvicorn",
        "python_multipart",
        "sqlalchemy",
        "alembic",
        "argon2",
        "psycopg",
    ),
}
_PACKAGES = {"argon2": "argon2-cffi", "psycopg": "'psycopg[binary]'"}


def require(extra: str, purpose: str) -> None:
    """Stop with the command that installs `extra`, unless it is there."""
    if missing := [name for name in _MODULES[extra] if not find_spec(name)]:
        packages = " ".join(_PACKAGES.get(name, name) for name in missing)
        raise SixdofError(f"{purpose} needs the extra '{extra}': pip install {packages}")
