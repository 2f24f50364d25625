"""WAV and FLAC, through soundfile. Channels are named by their numbers from 0, and full scale is 1."""

import io
import shutil
import struct
from collections.abc import Iterator
from typing import IO

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, Unlabelled
from longrnn.files import extras
from longrnn.files.input_file import File
from longrnn.files.parts import Clock, End, Part
from longrnn.recordings.signals.signals import Channels
from longrnn.system.files import scratch_file

_NO_FLAC_LENGTH = 1 << 62
_CHUNK = struct.Struct("<4sI")
_PLACEHOLDERS = (range(2**31 - 2**16, 2**31 + 2**16), range(2**32 - 2**16, 2**32))
"""The sizes that recorders write while they cannot know the true one, beside 0."""


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a sound file, which has no labels of its own."""
    if labelled:
        raise Unlabelled(f"{file.name} is sound, and holds no labels. Give its intervals with --labels.")
    soundfile = extras.library("soundfile", "wav", file.name)
    with (
        file.seekable() as given,
        _with_true_length(given, file.name) as stream,
        extras.refusing_damage(file.name, "sound"),
        soundfile.SoundFile(stream) as sound,
    ):
        channels = Channels(map(str, range(sound.channels)), file, reading)

        def blocks() -> Iterator[np.ndarray]:
            count = 0
            while len(block := sound.read(channels.block_rows, "float32", always_2d=True)):
                count += len(block)
                yield block[:, channels.indices]
            if count < sound.frames < _NO_FLAC_LENGTH:
                raise _cut_short(file.name, sound.frames, count)

        yield from channels.rows(blocks(), Clock(float(sound.samplerate)))
    yield End(file.name, file.name, False, file.stem)


def _with_true_length(stream: IO[bytes], name: str) -> IO[bytes]:
    """Refuse a WAV file that has less than its header states, since soundfile reads it without a word.

    It reads nothing if a recorder has left the size at 0, so then this gives a copy with a placeholder there.
    """
    end = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    is_wav = stream.read(12).startswith(b"RIFF")
    frame_bytes = 1
    while is_wav and len(head := stream.read(_CHUNK.size)) == _CHUNK.size:
        kind, size = _CHUNK.unpack(head)
        start = stream.tell()
        if kind == b"fmt ":
            frame_bytes = int.from_bytes(stream.read(14)[12:], "little") or 1
        elif kind == b"data":
            if size > end - start and not any(size in sizes for sizes in _PLACEHOLDERS):
                raise _cut_short(name, size // frame_bytes, (end - start) // frame_bytes)
            if not size and end > start and not _is_chunk(stream.read(_CHUNK.size), end - start):
                stream = _patched(stream, start - _CHUNK.size, _CHUNK.pack(kind, _PLACEHOLDERS[-1][-1]))
            break
        stream.seek(start + size + size % 2)
    stream.seek(0)
    return stream


def _is_chunk(head: bytes, room: int) -> bool:
    return head[:4].strip().isalnum() and int.from_bytes(head[4:], "little") < room


def _patched(stream: IO[bytes], at: int, patch: bytes) -> IO[bytes]:
    copy = io.BufferedRandom(scratch_file())  # type: ignore[arg-type]
    stream.seek(0)
    shutil.copyfileobj(stream, copy)
    copy.seek(at)
    copy.write(patch)
    return copy


def _cut_short(name: str, stated: int, found: int) -> LongRNNError:
    return LongRNNError(
        f"{name} is cut short: its header states {stated:,} samples, and it has {found:,}. Copy it again or, if this "
        "is all there is, save it anew with an audio editor."
    )
