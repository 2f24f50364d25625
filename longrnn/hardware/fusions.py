"""The scratch space of XLA's fusions on a CPU, which its own analysis of a program leaves out.

XLA hands products and reductions to a library, which allocates for itself: a whole result that the fusion goes on to
use, and a packed copy of a product's right side. With a large vocabulary, that is one more copy of all the logits.
"""

import math
import re

_COMPUTATION = re.compile(r"^(%\S+) \(.*\{\n((?: .*\n)*)", re.MULTILINE)
_LIBRARY_CALL = re.compile(r"kind=kCustom, calls=(%[\w.-]+)")
_INSTRUCTION = re.compile(r"^ +(ROOT )?(%\S+) = [a-z]+(\d*)\w*\[([\d,]*)\]\S* ([\w-]+)\(([^)]*)\)", re.MULTILINE)
_VIEWS = ("parameter", "constant", "broadcast", "bitcast")


def scratch_bytes(program: str) -> int:
    """The most that one fusion takes, from the text of a compiled program."""
    called = set(_LIBRARY_CALL.findall(program))
    return max((_scratch(body) for name, body in _COMPUTATION.findall(program) if name in called), default=0)


def _scratch(fusion: str) -> int:
    sizes: dict[str, int] = {}
    inner = packed = 0
    for root, name, bits, shape, operation, operands in _INSTRUCTION.findall(fusion):
        sizes[name] = math.prod(map(int, re.findall(r"\d+", shape))) * int(bits or 8) // 8
        if operation == "dot":
            packed += sizes.get(operands.split()[-1], 0)
        if not root and operation not in _VIEWS:
            inner = max(inner, sizes[name])
    return inner + packed
