"""How kernels are compiled and cached.

`kernel` marks a function that Python calls; `helper` and `leaf` are for kernels to call. None
checks indices, so each kernel sits behind a wrapper that checks its input.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

F = TypeVar("F", bound=Callable[..., Any])

# Casts for kernels. To a type checker, a kernel's numbers of any width are plain floats and ints.
_cast: Any = np
f32: Callable[[Any], float] = _cast.float32
i32: Callable[[Any], int] = _cast.int32
i64: Callable[[Any], int] = _cast.int64
u32: Callable[[Any], int] = _cast.uint32
u64: Callable[[Any], int] = _cast.uint64

# No fast-math: watertight edges rely on equal expressions rounding equally.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile `function` on its first call, without the GIL, and keep the code on disk."""
    dispatcher = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def helper(function: F) -> F:
    """Compile `function` into the kernels that call it. Python cannot call it."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def leaf(function: F) -> F:
    """A `helper` that allocates nothing, and so is spared counting references to its arrays."""
    return njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


def unordered_sum(function: F) -> F:
    """A `leaf` that may add in any order, and so vectorises. One machine keeps to one order."""
    return njit(no_cpython_wrapper=True, _nrt=False, fastmath={"reassoc"}, **_OPTIONS)(function)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, quicker to load and safe for kernels that call into other files."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The stock method first imports the whole compiler and SciPy (0.25 s). Compiled code
        # needs only the runtime, and a real compilation loads the rest by itself.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if (compiled := self._load_overload(sig, target_context)) is not None:
                return compiled
        _announce_compiling()
        return None

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba notices changes to the kernel's own file only.
        files = sorted({__file__, *_source_files(self._py_func)})
        digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files))
        return super()._index_key(sig, codegen), digest.hexdigest()


def _source_files(function: Any) -> set[str]:
    """The files of `function` and of all the compiled functions that it reaches."""
    code = function.__code__
    used = (function.__globals__.get(name) for name in code.co_names)
    callees = [value.py_func for value in used if value is not None and is_jitted(value)]
    return {code.co_filename}.union(*map(_source_files, callees))


@cache
def _announce_compiling() -> None:
    logging.getLogger("sixdof").warning(
        "sixdof: compiling kernels for this machine. This takes some seconds, on first use only."
    )
