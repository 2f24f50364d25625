"""PhysioNet's WFDB records, through wfdb. A record is named by its header, and its values are in physical units."""

import datetime
import glob
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats import extras
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, Part
from longrnn.formats.recording import signals
from longrnn.formats.recording.intervals import Interval
from longrnn.formats.table import times

_KIND = "a WFDB record"
_USUAL_ANNOTATOR = "atr"
_NOT_ANNOTATORS = ("hea", "dat", "mat", "xws", "hea-")
_WAVES = {"p": "P", "N": "QRS", "t": "T", "u": "U"}
"""The waves whose peaks have these symbols, between the brackets of an onset and an offset."""
_CHANGE_OF_RHYTHM = "+"
_REMARKS = ('"', "~", "(", ")")


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a record, and the annotations beside it."""
    wfdb = extras.library("wfdb", "wfdb", file.name)
    record = file.plain_path().absolute().with_suffix("")
    with extras.refusing_damage(file.name, _KIND):
        header = wfdb.rdheader(str(record))
        names = signals.distinct([name or "" for name in wfdb.rdrecord(str(record), sampto=1).sig_name or ()])
    channels = signals.chosen_channels(names, file, reading)
    clock = Clock(float(header.fs))
    if header.base_date and header.base_time:
        origin, kind = times.of_datetime(datetime.datetime.combine(header.base_date, header.base_time))
        clock = Clock(clock.rate, None, kind, origin)
    annotations: list[Interval] | None = [] if labelled else None
    are_waves = False
    if labelled and (annotator := reading.annotator or _only_annotator(record, file)):
        with extras.refusing_damage(f"{file.path.with_suffix('')}.{annotator}", "WFDB annotations"):
            found = wfdb.rdann(str(record), annotator)
        annotations = list(_intervals(found, header, f"{file.stem}.{annotator}"))
        are_waves = "(" in found.symbol  # which are marked for only some of a record's beats

    def blocks() -> Iterator[np.ndarray]:
        size = signals.block_rows(sum(getattr(header, "samps_per_frame", None) or [1] * len(names)))
        with extras.refusing_damage(file.name, _KIND):
            for start in range(0, header.sig_len, size):
                piece = wfdb.rdrecord(str(record), start, min(start + size, header.sig_len), return_res=32)
                yield piece.p_signal[:, channels]

    yield from signals.parts(file, reading.feature_columns or names, blocks(), clock, annotations, open_ended=are_waves)


def _only_annotator(record: Path, file: File) -> str | None:
    beside = (path.suffix[1:] for path in record.parent.glob(f"{glob.escape(record.name)}.*"))
    found = sorted(suffix for suffix in beside if suffix.lower() not in _NOT_ANNOTATORS)
    if _USUAL_ANNOTATOR in found:
        return _USUAL_ANNOTATOR
    if len(found) > 1:
        raise LongRNNError(f"{file.name} has the annotators {quote(found)}. Choose one with --annotator.")
    return found[0] if found else None


def _intervals(found: Any, header: Any, name: str) -> Iterator[Interval]:
    """Waves between brackets, else labels of epochs, else rhythms that last until the next; or else single beats."""
    samples = np.rint(found.sample * header.fs / (found.fs or header.fs)).astype(np.int64).tolist()
    symbols = found.symbol
    notes = [(note or "").strip("\0 ") for note in found.aux_note]
    texts = [(note.split() or [symbol])[0] for symbol, note in zip(symbols, notes, strict=True)]
    steps = set(np.diff(samples).tolist())
    rhythms = [(at, text[1:]) for at, text, symbol in zip(samples, texts, symbols, strict=True) if symbol == "+"]
    spans: list[tuple[int, int, str]]
    if "(" in symbols:
        middles = (n for n in range(1, len(symbols) - 1) if symbols[n - 1] == "(" and symbols[n + 1] == ")")
        spans = [(samples[n - 1], samples[n + 1] + 1, _WAVES.get(symbols[n], symbols[n])) for n in middles]
        starts = [*(start for start, _, _ in spans), header.sig_len][1:]
        spans = [(start, min(end, limit), label) for (start, end, label), limit in zip(spans, starts, strict=True)]
    elif len(steps) == 1 and (epoch := min(steps)) >= 5 * header.fs:
        spans = [(at, min(at + epoch, header.sig_len), text) for at, text in zip(samples, texts, strict=True)]
    elif rhythms and set(symbols) <= {_CHANGE_OF_RHYTHM, *_REMARKS}:
        pairs = itertools.pairwise([*rhythms, (header.sig_len, "")])
        spans = [(start, end, label or _CHANGE_OF_RHYTHM) for (start, label), (end, _) in pairs]
    else:
        beats = zip(samples, symbols, strict=True)
        spans = [(at, at + 1, symbol) for at, symbol in beats if symbol not in (_CHANGE_OF_RHYTHM, *_REMARKS)]
    return (Interval(f"{name}, at sample {span[0]}", *span, "index") for span in spans if span[0] < span[1])
