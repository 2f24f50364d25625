"""An ONNX graph as it is built, and the few operations on sequences that ONNX has no single operator for."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 18
"""The first with bitwise operators, which hash n-grams."""
END = np.iinfo(np.int64).max
"""The stop of a slice that runs to the end of its axis."""


class Unexportable(Exception):
    """A part of a model has no graph. The message gives the reason and a way forward."""


@dataclass(frozen=True)
class Value:
    """A tensor that a graph takes or computes."""

    name: str


Operand = Value | np.ndarray | np.generic | float | Sequence[int]
"""A value, or a constant. Python's integers become int64, and its floats float32."""
Shape = Sequence[int]
Step = Callable[["Graph", Value, Value], tuple[Value, Value]]
"""`step(body, carry, row)` gives the next carry and an output."""


class Graph:
    """Collects nodes and constants. Each ONNX operator is a method, as in `graph.Gather(table, ids, axis=0)`."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        """A loop's body takes the `numbers` of the graph around it, since no name may stand in both."""
        self._numbers = numbers or itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return functools.partial(self._node, operator)

    def finished(
        self, name: str, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[tuple[onnx.ValueInfoProto, Value]]
    ) -> onnx.GraphProto:
        """Give the graph, in which each of the `outputs` is declared as its first part and has its second as value."""
        naming = [helper.make_node("Identity", [value.name], [declared.name]) for declared, value in outputs]
        declarations = [declared for declared, _ in outputs]
        return helper.make_graph([*self._nodes, *naming], name, inputs, declarations, self._constants)

    def scan(self, step: Step, first: Operand, rows: Value, shapes: tuple[Shape, Shape]) -> tuple[Value, Value]:
        """Give the last carry and the stacked outputs of a step over the `rows`.

        The carry and a row are float32 of these `shapes`. Some runtimes cannot run a loop whose shapes they have to
        infer from outside.
        """
        body = Graph(self._numbers)
        carry, row = (self._declared(TensorProto.FLOAT, shape) for shape in shapes)
        results = step(body, Value(carry.name), Value(row.name))
        outputs = [self._declared(TensorProto.FLOAT, shapes[0]), helper.make_empty_tensor_value_info(self._name("row"))]
        finished = body.finished(self._name("step"), [carry, row], list(zip(outputs, results, strict=True)))
        last, stacked = self._node_with(2, "Scan", first, rows, body=finished, num_scan_inputs=1)
        return last, stacked

    def repeated(
        self, step: "Callable[[Graph, Value], tuple[Value, Value]]", first: Value, shape: Shape, most: int
    ) -> Value:
        """Apply `step(body, carry) -> (goes on, carry)` up to `most` times to float32 of this shape."""
        body = Graph(self._numbers)
        kinds = [(TensorProto.INT64, ()), (TensorProto.BOOL, ()), (TensorProto.FLOAT, shape)]
        inputs = [self._declared(*kind) for kind in kinds]
        outputs = [self._declared(*kind) for kind in kinds[1:]]
        results = step(body, Value(inputs[2].name))
        finished = body.finished(self._name("round"), inputs, list(zip(outputs, results, strict=True)))
        return self.Loop(np.int64(most), np.True_, first, body=finished)

    def length(self, rows: Value) -> Value:
        """Count the `rows`, as int64 `[1]`."""
        return self.Shape(rows, end=1)

    def padded(self, rows: Value, before: int, after: Operand) -> Value:
        """Put rows of zeros before and after the `rows`. `after` is int64 `[1]`."""
        return self.Pad(rows, self.Concat([before], after, axis=0), None, [0])

    def delayed(self, values: Value, distance: int, filling: Operand) -> Value:
        """Give each position the value from `distance` before it, or the `filling` where there is none."""
        return self.Slice(self.Pad(values, [distance, 0], filling), [0], [-distance])

    def reversed(self, rows: Value) -> Value:
        """Give the `rows` from the last to the first."""
        return self.Slice(rows, [-1], [-END], [0], [-1])

    def held(self, values: Value, known: Value) -> Value:
        """Give each place of a vector the last of its `values` that is `known`, up to there. The first must be."""
        counts = self.CumSum(self.Cast(known, to=TensorProto.INT64), 0)
        return self.Gather(self.Compress(values, known, axis=0), self.Sub(counts, 1))

    def looked_up(self, keys: np.ndarray, entries: np.ndarray, queries: Value) -> Value:
        """Give the int32 entry for each of the int64 `queries` that is among the `keys`, and 0 for any other.

        The file holds only the keys and their entries. A runtime spreads them into a table when it loads the graph.
        """
        beyond = int(keys.max(initial=0)) + 1
        zeros = self.ConstantOfShape([beyond + 1], value=numpy_helper.from_array(np.zeros(1, np.int32)))
        table = self.ScatterElements(zeros, keys.astype(np.int32), entries.astype(np.int32)) if len(keys) else zeros
        return self.Gather(table, self.Clip(queries, -1, beyond))  # -1 is the last row too

    def _node(self, operator: str, *operands: Operand | None, **attributes: Any) -> Value:
        return self._node_with(1, operator, *operands, **attributes)[0]

    def _node_with(self, results: int, operator: str, *operands: Operand | None, **attributes: Any) -> list[Value]:
        names = [self._name(operator) for _ in range(results)]
        self._nodes.append(helper.make_node(operator, list(map(self._operand, operands)), names, **attributes))
        return list(map(Value, names))

    def _declared(self, element_type: int, shape: Shape) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self._name("argument"), element_type, shape)

    def _operand(self, operand: Operand | None) -> str:
        """The name by which a node takes an operand. That of one which is left out is empty."""
        if operand is None:
            return ""
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand, np.float32 if type(operand) is float else None)
        self._constants.append(numpy_helper.from_array(array, self._name("constant")))
        return self._constants[-1].name

    def _name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"
