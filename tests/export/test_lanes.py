"""A recurrence in lanes gives what one pass does, whether or not it forgets."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from longrnn.export.graph import OPSET, Graph, Value
from longrnn.export.lanes import scanned


@pytest.mark.parametrize("kept", [0.5, 1.0], ids=["forgets", "never forgets"])
@pytest.mark.parametrize("length", [1, 63, 65, 20_001])
def test_it_equals_a_plain_loop(kept, length):
    def step(body, carry, row):
        return body.Add(body.Mul(carry, kept), row), carry

    graph = Graph()
    first = np.float32([[3, -1]])
    rows, carries = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 1, 2]) for name in ("rows", "out"))
    finished = graph.finished("sums", [rows], [(carries, scanned(graph, step, first, Value("rows"), (1, 2)))])
    model = helper.make_model_gen_version(finished, opset_imports=[helper.make_opsetid("", OPSET)])
    values = np.random.default_rng(0).integers(-2, 3, (length, 1, 2)).astype(np.float32)
    expected = [first]
    for row in values[:-1]:
        expected.append(expected[-1] * kept + row)
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"rows": values})
    np.testing.assert_allclose(found, expected, atol=2e-5)
