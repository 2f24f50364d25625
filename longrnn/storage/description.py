"""An encoder and a label scheme or vocabulary, as JSON and arrays, the same in a model folder and in a run's corpus."""

import dataclasses

from longrnn import registry
from longrnn.data.encoders import encoder_kinds
from longrnn.data.encoders.base import Arrays, Encoder, Outputs
from longrnn.data.encoders.side_scales import SideScales
from longrnn.data.labels.tracks import Tracks
from longrnn.system.files import Json


def describe(encoder: Encoder, outputs: Outputs) -> tuple[Json, Arrays]:
    """Describe what a network's inputs and outputs stand for."""
    inputs, arrays = encoder.describe()
    inputs |= {"side_features": encoder.side.describe()} if encoder.side else {}
    return {"unit": encoder.spec.unit, "classes": outputs.classes, **outputs.describe_outputs(), **inputs}, arrays


def restore(about: Json, arrays: Arrays) -> tuple[Encoder, Outputs]:
    """Rebuild what `describe` described. It takes its own out of `arrays`. Damage raises ValueError or KeyError."""
    name = about.get("scheme", "targets")
    others = registry.merged(lambda wing: wing.outputs)
    encoder = next(filter(None, (kind.restore(about, arrays) for kind in encoder_kinds())), None)
    if encoder is None or not ("tracks" in about or name in others or name in registry.schemes()):
        needed = f"the label scheme {name!r}" if encoder else f"the encoder {about['encoder']}"
        raise ValueError(f"it needs {needed}, which is unknown here. If it is yours, call longrnn.register first")
    if "side_features" in about:
        encoder = dataclasses.replace(encoder, side=SideScales.restore(about["side_features"]))
    return encoder, registry.load(others.get(name, Tracks)).restore_outputs(about)
