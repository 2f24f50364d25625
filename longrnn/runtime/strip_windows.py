"""A network's windows, made on the device from the rows of a strip: with their resets, and a stride's halos."""

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.stride import Stride
from longrnn.data.strip import DOCUMENT_NUMBER, PADDING, StripRows
from longrnn.data.windows import Window


def margin_of(stride: Stride) -> int:
    """Count the steps on each side of a window that its halos and its resets depend on."""
    return max(1, int(stride.steps(stride.halo)))


def row_of(stride: Stride, inputs: jax.ShapeDtypeStruct, type_of_ids: np.dtype) -> StripRows:
    """Give the shapes of a strip's row, which is one step without its halo, from that of a window's `inputs`."""
    columns = inputs.shape[2] // stride.width
    dtype = inputs.dtype if inputs.dtype.kind == "f" else type_of_ids
    return StripRows(jax.ShapeDtypeStruct((stride.length * columns,), dtype), jax.ShapeDtypeStruct((), DOCUMENT_NUMBER))


def window_of(stride: Stride, rows: StripRows) -> Window:
    """Make a window from `[lane, step, ...]`, with the margin on each side. A halo has zeros beyond its document."""
    margin = margin_of(stride)
    values = rows.values.swapaxes(0, 1)
    documents = rows.documents.T

    def shifted(array: jax.Array, distance: int) -> jax.Array:
        return array[margin + distance : len(array) - margin + distance]

    def same_document(distance: int) -> jax.Array:
        return (shifted(documents, distance) == shifted(documents, 0)) & (shifted(documents, 0) != PADDING)

    inputs = shifted(values, 0)
    if stride.halo:
        distances = range(-margin, margin + 1)
        steps = [jnp.where(same_document(distance)[..., None], shifted(values, distance), 0) for distance in distances]
        columns = values.shape[2] // stride.length
        beyond = (margin * stride.length - stride.halo) * columns
        inputs = jnp.concatenate(steps, axis=2)[..., beyond : beyond + stride.width * columns]
    if inputs.dtype.kind != "f":
        inputs = inputs.astype(jnp.int32)
    return Window(inputs, ~same_document(-1), ~same_document(1))
