"""The scratch space of XLA's fusions on a CPU, which its own analysis of a program leaves out.

XLA hands products and reductions to a library, which allocates for itself: a whole result that the fusion goes on to
use, a packed copy of a product's right side, and the partial results of a reduction over rows. With a large
vocabulary, that is one more copy of all the logits.
"""

import math
import re

_COMPUTATION = re.compile(r"^(%\S+) \(.*\{\n((?: .*\n)*)", re.MULTILINE)
_LIBRARY_CALL = re.compile(r"kind=kCustom, calls=(%[\w.-]+)")
_INSTRUCTION = re.compile(
    r"^ +(ROOT )?(%\S+) = [a-z]+(\d*)\w*\[([\d,]*)\]\S* ([\w-]+)\(([^)]*)\)(?:, dimensions=\{([\d,]*)\})?", re.MULTILINE
)
_VIEWS = ("parameter", "constant", "broadcast", "bitcast")
_TILE_ELEMENTS = 32_768
"""A reduction keeps one row of partial results for as many rows as fit in this, as measured with JAX 0.10.2."""


def scratch_bytes(program: str) -> int:
    """Give the most that one fusion takes, from the text of a compiled program."""
    called = set(_LIBRARY_CALL.findall(program))
    return max((_scratch(body) for name, body in _COMPUTATION.findall(program) if name in called), default=0)


def _scratch(fusion: str) -> int:
    shapes: dict[str, list[int]] = {}
    sizes: dict[str, int] = {}
    inner = 0
    packed = 0
    for root, name, bits, shape, operation, listed, axes in _INSTRUCTION.findall(fusion):
        operands = re.findall(r"%[\w.-]+", listed)
        shapes[name] = _numbers(shape)
        sizes[name] = math.prod(shapes[name]) * int(bits or 8) // 8
        if operation == "dot":
            packed += sizes.get(operands[-1], 0)
        if operation == "reduce" and axes and operands[0] in shapes:
            row = math.prod(shapes[operands[0]][max(_numbers(axes)) + 1 :])
            inner = max(inner, sizes[operands[0]] // max(1, _TILE_ELEMENTS // max(1, row)))
        if not root and operation not in _VIEWS:
            inner = max(inner, sizes[name])
    return inner + packed


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
