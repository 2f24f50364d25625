"""A stored tagger as an ONNX graph, with its encoding and its decoding inside. It imports no JAX."""

import importlib.util

from longrnn.errors import LongRNNError
from longrnn.files import output
from longrnn.storage import model_folder, remote_model, remote_output
from longrnn.system.files import StrPath
from longrnn.system.remote import locate

_SUFFIX = ".onnx"
"""No file of a model or a run has it, so none can be overwritten by its name, on a disk or in a bucket."""


def write_onnx(model: StrPath, out: StrPath) -> None:
    """Write the tagger of a run folder or a model folder as the ONNX file `out`, which appears only when whole.

    Both may be URLs. The graph takes `inputs`, one document's int64 code points or float32 rows, and gives its
    `probabilities` and its decoded `classes`. A model that has no such graph is refused, with the reason.
    """
    place = locate(out)
    if not place.name.lower().endswith(_SUFFIX):
        raise LongRNNError(f"--out {place} does not end in {_SUFFIX}. Name a file such as tagger{_SUFFIX}.")
    if importlib.util.find_spec("onnx") is None:
        raise LongRNNError(f"{place} is written with onnx. Install it: pip install 'longrnn[onnx]'.")

    from longrnn.export.tagger import serialised

    with remote_model.reading(locate(model)) as (folder, _):
        graph = serialised(folder, model_folder.load(folder))
        with remote_output.writing(place) as file:
            output.check_output(file, [folder / model_folder.DESCRIPTION, folder / model_folder.WEIGHTS])
            output.write_text(file, iter([graph]))
