"""Cells, the scan, the stack, and the networks built from them. Arrays are `[position, lane, ...]` throughout."""

from longrnn.nn.cells import LSTMCell
from longrnn.nn.context import Context, Sizes
from longrnn.nn.conv import Conv
from longrnn.nn.scan import Lookup
from longrnn.nn.stack import Stack
from longrnn.stitch.seam import Seam

__all__ = ["Context", "Conv", "LSTMCell", "Lookup", "Seam", "Sizes", "Stack"]
