"""A tagger of rows. Its default settings follow the runs of the labels, and so not the sampling rate."""

from collections.abc import Sequence

from longrnn.config import Config, Reading
from longrnn.data.corpus import Corpus
from longrnn.data.labels import scheme_named
from longrnn.data.labels.run_lengths import short_runs
from longrnn.data.labels.track import Track
from longrnn.data.raw.corpus import RawCorpus
from longrnn.recordings.intake import require_named_labels
from longrnn.recordings.pictures.worst_signals import WorstSignals
from longrnn.recordings.points import Points, point_events
from longrnn.recordings.settings import RecordingData
from longrnn.settings import Values
from longrnn.system.units import counted
from longrnn.tasks.sound_defaults import for_sound
from longrnn.tasks.tag.positions import Positions

_STEPS_IN_A_RUN = 10
_LONGEST_STRIDE = 128
_LEAST_STEPS = 8192
"""A stride leaves the data at least so many steps, which are two default batches."""
_LEAST_STEPS_OF_BPTT = 32
_LEAST_FRAMES = 2
"""Spectra are taken of sound whose shortest events last so many of their steps."""
_MANY_RUNS = 2000
_LONG_STRIDE = 8
_FEW_LANES = 8
"""A step of a longer stride is so much work that the usual number of lanes would leave time for few updates."""


class RowPositions(Positions):
    """The rows of a table or the samples of a recording."""

    def defaults(self, config: Config, given: Values, data: RawCorpus) -> Values | None:
        """Choose the settings, if the data is numbers."""
        return for_recordings(config, given, data) if data.features else None

    def for_validation(self, reading: Reading, train: RawCorpus) -> Reading:
        """Read the training data's features, and refuse intervals that cannot tell the two parts apart."""
        require_named_labels(reading)
        return reading.replace(feature_columns=train.features)

    def codec(self, config: Config, data: RawCorpus, known: Sequence[str]) -> Points | None:
        """Learn point events within the tolerance, unless that is 0 or a CRF is to learn exact runs."""
        tolerance = RecordingData.within(config.data).point_tolerance
        if config.model.crf or not tolerance or not (events := point_events(data)):
            return None
        reach = max(1, min(tolerance, events.gap // 4))
        data.understood[f"The labels are point events, which may be {counted(reach, 'row')} off."] = None
        return Points(tuple(dict.fromkeys([events.background, *sorted({*known, *data.labels})])), reach)

    def worst(self, corpus: Corpus, track: Track) -> WorstSignals:
        """Make what notes the worst stretches, for plots."""
        assert self.encoder and self.encoder.spec.feature_names
        return WorstSignals(corpus, self.encoder.spec.feature_names, track)


def for_recordings(config: Config, given: Values, data: RawCorpus) -> Values:
    """Choose the stride from the length of the runs, and the network's size from their number."""
    settings: dict[str, float | str] = {"hidden_size": 32, "metric": "loss", "jitter": "drift"}
    if events := point_events(data):
        tolerance = given.get("point_tolerance", given.get("tolerance", events.usual_tolerance(data.rate)))
        settings |= {"tolerance": tolerance, "point_tolerance": tolerance}
    if data.spans >= _MANY_RUNS:
        settings["hidden_size"] = 48
    # A stride's convolution looks ahead, and a user's own network may not expect one.
    if scheme_named(data.scheme).by_row and config.model.bidirectional and not config.own.network:
        settings["stride"] = _stride(data, config.batches.bptt if given.get("bptt") else None)
        sound = for_sound(config, given, data)
        if sound and ("spectrum" in given or short_runs(data, data.labels).least >= _LEAST_FRAMES * sound["stride"]):
            settings |= sound
    if int(given.get("stride") or settings.get("stride", 1)) > _LONG_STRIDE:
        settings["batch_size"] = _FEW_LANES
    return settings


def _stride(data: RawCorpus, bptt: int | str | None) -> int:
    """Some steps for a usual run, and at least one for that of a rare label, which a longer step would blur."""
    runs = short_runs(data, data.labels)
    limits = [runs.usual // _STEPS_IN_A_RUN, runs.least, _LONGEST_STRIDE, data.positions // _LEAST_STEPS]
    if isinstance(bptt, int):
        limits.append(bptt // _LEAST_STEPS_OF_BPTT)
    return max(1, min(limits))
