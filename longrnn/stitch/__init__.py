"""Seams and sweeps: the result of one whole pass, with only a window on the device.

It all calls one function, `window_fn(params, seam, window) -> (result, seam)`, and knows no cell, head or task.
"""

from longrnn.stitch.gradients import value_and_grad
from longrnn.stitch.sweeps import outputs

__all__ = ["outputs", "value_and_grad"]
