"""WAV and FLAC, through soundfile. Channels are named by their numbers from 0, and full scale is 1."""

from collections.abc import Iterator

import numpy as np

from longrnn.config import Reading
from longrnn.errors import Unlabelled
from longrnn.formats import extras
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, Part
from longrnn.formats.recording import signals


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a sound file, which has no labels of its own."""
    if labelled:
        raise Unlabelled(f"{file.name} is sound, and holds no labels. Give its intervals with --labels.")
    soundfile = extras.library("soundfile", "wav", file.name)
    with file.seekable() as stream:
        with extras.refusing_damage(file.name, "sound"):
            sound = soundfile.SoundFile(stream)
        with sound:
            names = list(map(str, range(sound.channels)))
            channels = signals.chosen_channels(names, file, reading)

            def blocks() -> Iterator[np.ndarray]:
                with extras.refusing_damage(file.name, "sound"):
                    for block in sound.blocks(signals.block_rows(len(names)), dtype="float32", always_2d=True):
                        yield block[:, channels]

            yield from signals.parts(file, reading, signals.Signal(names, blocks(), Clock(float(sound.samplerate))))
