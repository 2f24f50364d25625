"""An encoder and a label scheme or vocabulary, as JSON and arrays, the same in a model folder and in a run's corpus."""

from typing import Any

from longrnn.data.encoders import encoder_kinds
from longrnn.data.encoders.base import Arrays, Encoder, Outputs
from longrnn.data.encoders.targets import Targets
from longrnn.data.encoders.vocabulary import Vocabulary
from longrnn.data.labels import scheme_named

_OTHER_OUTPUTS = (Vocabulary, Targets)
"""What outputs can stand for, beside the classes of a scheme for spans."""


def describe(encoder: Encoder, outputs: Outputs) -> tuple[dict[str, Any], Arrays]:
    """Describe what a network's inputs and outputs stand for."""
    inputs, arrays = encoder.describe()
    return {"unit": encoder.unit, "classes": outputs.classes, **outputs.describe_outputs(), **inputs}, arrays


def restore(about: dict[str, Any], arrays: Arrays) -> tuple[Encoder, Outputs]:
    """Rebuild what `describe` described. It takes its own out of `arrays`. Damage raises ValueError or KeyError."""
    outputs_kind = next((kind for kind in _OTHER_OUTPUTS if kind.describes(about)), None)
    outputs = (outputs_kind or scheme_named(about["scheme"])).restore_outputs(about)
    encoder_kind = next(kind for kind in encoder_kinds() if kind.describes(about))
    return encoder_kind.restore(about, arrays), outputs
