"""Models to export, and ways to run graphs and their parts."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from longrnn.export import write_onnx
from longrnn.export.graph import OPSET, Graph, Value
from longrnn.runtime.network import Network
from longrnn.storage import model_folder

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXAMPLES = re.findall(r"```python\n(.*?)```", (FIXTURES.parents[1] / "docs" / "onnx.md").read_text(), re.DOTALL)


def run_of(name):
    return FIXTURES / name / "run"


def stored(name):
    return model_folder.load(model_folder.find(run_of(name)))


def with_random_weights(folder, name, scheme=None, **architecture):
    """Save a fixture's model in another shape. Its weights are large enough to be sure of many different classes."""
    model = stored(name)
    shape = dataclasses.replace(model.architecture, **architecture)
    model = dataclasses.replace(model, architecture=shape, scheme=scheme or model.scheme)
    rng = np.random.default_rng(0)
    params = {}
    for key, array in Network.of_stored(model).shapes.items():
        scale = 1 if key == "embedding" or key.startswith("output") else np.prod(array.shape[:-1]) ** -0.5
        params[key] = rng.normal(0, scale, array.shape).astype(np.float32)
    model_folder.save(folder, dataclasses.replace(model, tensors=model_folder.to_tensors(params)))
    return folder


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def computed(build, *arrays):
    """Run the graph that `build(graph, *values)` makes."""
    graph = Graph()
    feeds = {f"given{number}": array for number, array in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    result = build(graph, *map(Value, feeds))
    whole = graph.finished("part", inputs, [(helper.make_empty_tensor_value_info("result"), result)])
    model = helper.make_model_gen_version(whole, opset_imports=[helper.make_opsetid("", OPSET)])
    return session_of(model).run(None, feeds)[0]


def as_inputs(content):
    return np.array(list(map(ord, content)), np.int64) if isinstance(content, str) else content


class Exported:
    """A model's graph in ONNX Runtime, used as the manual says."""

    def __init__(self, model, out):
        write_onnx(model, out)
        self.model = onnx.load(out)
        self.session = session_of(self.model)
        self.about = {each.key: json.loads(each.value) for each in self.model.metadata_props}

    def __call__(self, content):
        return self.session.run(["probabilities", "classes"], {"inputs": as_inputs(content)})

    def spans(self, classes):
        names = {"classes": classes, "about": self.about, "print": lambda spans: None}
        exec(EXAMPLES[1], names)
        return names["spans"](classes, self.about["levels"])
