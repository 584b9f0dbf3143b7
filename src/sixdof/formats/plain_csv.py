"""Results files exactly as BOP writes them, read ten times as fast as row by row."""

from array import array
from pathlib import Path

import msgspec
import numpy as np

from sixdof.arrays import Floats
from sixdof.formats.results import COLUMNS

_HEADER = ",".join(COLUMNS).encode()
_GAPS = b",".join(b" " * (count - 1) for count in COLUMNS.values()) + b"\n"
_GAPS_TO_COMMAS = bytes.maketrans(b" \n", b",,")
_BLOCK_BYTES = 2**18
_LONGEST_ROW = 2**12


def read_plain_table(path: Path) -> Floats | None:
    """The rows under the header, one to a line. None if the file is anything else, or damaged."""
    if not path.is_file():  # A pipe can be read only once.
        return None
    values, decoder = array("d"), msgspec.json.Decoder(list[float])
    with path.open("rb") as file:
        if file.readline(_LONGEST_ROW) not in (_HEADER + b"\n", _HEADER + b"\r\n"):
            return None
        while block := file.read(_BLOCK_BYTES):
            rest = file.readline(_LONGEST_ROW)
            block = (block + rest).replace(b"\r\n", b"\n").removesuffix(b"\n")
            gaps = block.translate(None, b"0123456789.+-eE") + b"\n"
            if len(rest) == _LONGEST_ROW or gaps != _GAPS * gaps.count(b"\n"):
                return None
            try:
                values.fromlist(decoder.decode(b"[%b]" % block.translate(_GAPS_TO_COMMAS)))
            except msgspec.DecodeError:
                return None
    return np.frombuffer(values).reshape(-1, len(_GAPS))
