"""The alphabet, the label scheme, the corpus on disk, and lanes. Nothing here imports JAX."""

from longrnn.data.lanes import Lanes
from longrnn.data.windows import Batch, Window

__all__ = ["Batch", "Lanes", "Window"]
