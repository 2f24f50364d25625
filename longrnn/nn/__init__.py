"""Cells, layers, the stack, and the networks built from them. Arrays are `[position, lane, ...]` throughout."""

from longrnn.nn.attention import GatedLinearAttention, LocalAttention
from longrnn.nn.cells import LSTMCell
from longrnn.nn.context import Context, Sizes
from longrnn.nn.conv import Conv
from longrnn.nn.layer import Layer, linear_scan
from longrnn.nn.linear import LRU, MinGRU
from longrnn.nn.rules import check
from longrnn.nn.scan import Lookup
from longrnn.nn.spectrogram import Spectrogram
from longrnn.nn.stack import Stack
from longrnn.stitch.seam import Seam

__all__ = [
    "LRU",
    "Context",
    "Conv",
    "GatedLinearAttention",
    "LSTMCell",
    "Layer",
    "LocalAttention",
    "Lookup",
    "MinGRU",
    "Seam",
    "Sizes",
    "Spectrogram",
    "Stack",
    "check",
    "linear_scan",
]
