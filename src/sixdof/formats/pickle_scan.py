"""A walk over a pickle's instructions that tells whether loading it is safe for time and memory.

Python's unpickler allocates whatever a length or a memo index asks for. And it hashes keys without
any limit, so a tuple that is deep overflows the stack, and one that repeats itself never ends.
"""

import pickletools

import numpy as np

from sixdof.arrays import Bytes, Ints
from sixdof.errors import SixdofError
from sixdof.formats.files import most_unpacked
from sixdof.jit import kernel

REPEATS = "the pickle repeats its own parts too often"

_DEEPEST = 100
_PLAIN, _UNKNOWN, _MARK, _TUPLE, _FILL, _PUT, _GET, _DUP, _STOP = range(9)
_SOUND, _DAMAGED, _DEEP, _REPEATING = range(4)
_FAULTS = {
    _DAMAGED: "this is no pickle, or a damaged one",
    _DEEP: f"the pickle's tuples are over {_DEEPEST} deep",
    _REPEATING: REPEATS,
}


def _instructions() -> Ints:
    """For each first byte: its kind; the bytes and the lines of its argument; whether those bytes
    are a length; whether it takes a mark; how many other items it takes; and how many it gives."""
    table = np.tile(np.array([_UNKNOWN, 0, 0, 0, 0, 0, 0], np.int64), (256, 1))
    kinds = {"MARK": _MARK, "DUP": _DUP, "STOP": _STOP, "MEMOIZE": _PUT, "PUT": _PUT, "GET": _GET}
    kinds |= dict.fromkeys(("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"), _FILL)
    for op in pickletools.opcodes:
        name = op.name.removeprefix("LONG_").removeprefix("BIN")
        kind = _TUPLE if name.startswith("TUPLE") else kinds.get(name, _PLAIN)
        size = op.arg.n if op.arg else 0
        width = {-1: 0, -2: 1, -3: 4, -4: 4, -5: 8}.get(size, size)
        lines = (size == pickletools.UP_TO_NEWLINE) + (name in ("GLOBAL", "INST"))
        marked = pickletools.markobject in op.stack_before
        takes = len(op.stack_before) - 2 * marked
        table[ord(op.code)] = kind, width, lines, size < -1, marked, takes, len(op.stack_after)
    return table


_INSTRUCTIONS = _instructions()


def check_pickle(data: bytes) -> None:
    if fault := _scan(np.frombuffer(data, np.uint8), _INSTRUCTIONS, most_unpacked(len(data))):
        raise SixdofError(_FAULTS[fault])


@kernel
def _scan(data: Bytes, instructions: Ints, budget: int) -> int:
    """Items are numbered. Each has a depth, and a size in bytes with all repeats written out."""
    stack, marks, memo, at = [0], [0], {-1: 0}, 0
    sizes, depths, repeated = [0], [0], [False]
    while at < len(data):
        kind, width, lines, counted, marked, takes, gives = instructions[data[at]]
        start, at, number = at, at + 1 + width, 0
        if kind == _UNKNOWN or at > len(data):
            return _DAMAGED
        for k in range(width):
            number = min(256 * number + data[at - 1 - k], 2**40)
        at += number * counted
        while lines and at < len(data):
            if data[at] == ord("\n"):
                lines -= 1
            elif ord("0") <= data[at] <= ord("9"):
                number = min(10 * number + data[at] - ord("0"), 2**40)
            at += 1

        if kind == _STOP:
            return _SOUND
        if kind == _MARK:
            marks.append(len(stack))
        elif kind == _PUT:
            if number > at:
                return _DAMAGED
            memo[number if at > start + 1 else len(memo) - 1] = stack[-1]
        elif kind in (_GET, _DUP):
            if kind == _GET and number not in memo:
                return _DAMAGED
            stack.append(memo[number] if kind == _GET else stack[-1])
            budget -= sizes[stack[-1]]
            repeated[stack[-1]] = True
            if budget < 0:
                return _REPEATING
        else:
            # As in the unpickler, nothing may be taken from below a mark that is still open.
            rest = (marks.pop() if marked and len(marks) > 1 else len(stack)) - takes
            if rest < max(marks[-1], 1):
                return _DAMAGED
            size, depth, item = at - start, 0, 0
            while len(stack) > rest:
                item = stack.pop()
                size, depth = size + sizes[item], max(depth, depths[item])
            if depth > _DEEPEST:
                return _DEEP
            if kind == _FILL:
                if repeated[item]:  # It holds itself, or its repeats were counted too small.
                    return _REPEATING
                sizes[item] = size
                stack.append(item)
            elif gives:
                stack.append(len(sizes))
                sizes.append(size)
                depths.append(depth + (kind == _TUPLE))
                repeated.append(False)
    return _DAMAGED
