"""When numbers are taken for sound, and the settings that then read them as spectra."""

from longrnn.config import Config
from longrnn.data.raw.corpus import RawCorpus
from longrnn.settings import Values

_LEAST_RATE = 4000
"""So many samples a second are a waveform, whose meaning lies in its frequencies."""
_MOST_CHANNELS = 8
_FRAMES_A_SECOND = 100
_HOPS_IN_A_FRAME = 2.5
_LONGEST_HOP = 4096


def for_sound(config: Config, given: Values, raw: RawCorpus) -> dict[str, float] | None:
    """Choose spectra of 25 ms, every 10 ms. Give None for other data, and for settings that rule them out."""
    is_sound = (raw.rate or 0) >= _LEAST_RATE and len(raw.features or ()) <= _MOST_CHANNELS
    is_ruled_out = config.own.network or config.start.init_from or given.get("stride") == 1
    if is_ruled_out or not given.get("spectrum", is_sound):
        return None
    usual_hop = given["spectrum"] / _HOPS_IN_A_FRAME if "spectrum" in given else (raw.rate or 0) / _FRAMES_A_SECOND
    hop = given.get("stride") or min(max(2, round(usual_hop)), _LONGEST_HOP)
    size = max(hop, round(_HOPS_IN_A_FRAME * min(usual_hop, _LONGEST_HOP)))
    return {"spectrum": size, "stride": hop, "hidden_size": 64, "dropout": 0.2, "jitter": 0.0, "clip": False}
