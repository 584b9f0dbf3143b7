"""Pickles of plain data and NumPy arrays. Loading one never runs code.

No name in the file is imported. NumPy's names map to stand-ins that only collect their arguments,
and arrays are then built from the raw bytes, so no file can make an array of Python objects.
"""

import io
import pickle
import re
from typing import Any

import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, most_unpacked, read_bytes
from sixdof.formats.pickle_scan import REPEATS, check_pickle

_BYTES_PER_ITEM = 200


class _Dtype:
    def __init__(self, code: Any, *_: Any) -> None:
        self.code, self.order = code, "|"

    def __setstate__(self, state: Any) -> None:
        self.order = state[1]

    def build(self) -> "np.dtype[Any] | None":
        """None for anything but plain numbers."""
        code = "".join((self.order, self.code))
        return np.dtype(code) if re.fullmatch(r"[<>|=][biuf]\d", code) else None


class _Array:
    def __init__(self, *_: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state[-4:]

    def build(self) -> Any:
        shape, dtype, fortran, data = self.state
        if (kind := dtype.build()) is None:
            return None
        data = data.encode("latin-1") if isinstance(data, str) else data
        return np.frombuffer(data, kind).reshape(shape, order="F" if fortran else "C")


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Any:
    array = _Array()
    array.state = shape, dtype, order == "F", data
    return array if axes is None else array.build().transpose(axes)


def _scalar(dtype: Any, data: Any) -> Any:
    value = _from_buffer(data, dtype, (), "C").build()
    return None if value is None else value.item()


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy", "_reconstruct"): _Array,
    ("numpy", "scalar"): _scalar,
    ("numpy", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin-1"),
    ("builtins", "bytes"): lambda: b"",
    ("__builtin__", "bytes"): lambda: b"",
    ("collections", "OrderedDict"): dict,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (known := _ALLOWED.get((module.partition(".")[0], name))) is None:
            raise SixdofError(
                f"the pickle asks for {module[:60]}.{name[:60]}, which could run code; "
                "save only dicts, lists, numbers and NumPy arrays"
            )
        # A new function each time: a pickle can set attributes on whatever it is given.
        return lambda *arguments: known(*arguments)


def read_pickled_dicts(path: StrPath, keys: tuple[str, ...]) -> list[dict[str, Any]]:
    """The given keys of a pickled dict, or of each in a pickled list of them."""
    with located(path):
        data = read_bytes(path)
        check_pickle(data)
        try:
            content = _Unpickler(io.BytesIO(data), encoding="latin-1").load()
            budget = [most_unpacked(len(data))]
            entries = [content] if isinstance(content, dict) else content
            return [
                {key: _built(entry[key], budget) for key in keys if key in dict.keys(entry)}
                for entry in entries
            ]
        except SixdofError:
            raise
        except Exception as error:  # A damaged pickle raises all kinds.
            raise SixdofError(
                f"not a pickle of a dict or a list of dicts ({error!r:.100})"
            ) from None


def _built(value: Any, budget: list[int]) -> Any:
    """Stand-ins become arrays. `budget` is the memory left for them, with repeats written out."""
    value = value.build() if isinstance(value, _Array) else value
    budget[0] -= _BYTES_PER_ITEM + (8 * value.size if isinstance(value, np.ndarray) else 0)
    if budget[0] < 0:
        raise SixdofError(REPEATS)
    return [_built(item, budget) for item in value] if isinstance(value, list | tuple) else value
