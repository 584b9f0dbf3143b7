"""The optional dependencies."""

from importlib.util import find_spec

from sixdof.errors import SixdofError

_MODULES = {
    "step": ("cascadio",),
    "synth": ("mujoco",),
    "learn": ("torch", "onnx", "onnxscript"),
    "dinov2": ("torch", "transformers"),
}


def require(extra: str, purpose: str) -> None:
    """Stop with the command that installs `extra`, unless it is there."""
    if missing := [name for name in _MODULES[extra] if not find_spec(name)]:
        raise SixdofError(f"{purpose} needs the extra '{extra}': pip install {' '.join(missing)}")
