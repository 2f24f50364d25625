"""Spans from the offsets that a file gives to their positions in the text, so that none is shifted in silence.

A span that quotes its text settles how it is counted. The others are taken as `--offsets` says, and the file is
judged when it ends.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, batched
from longrnn.files.long_text import Text
from longrnn.files.offsets.counting import COUNTINGS, NOWHERE, PLAIN, Counting, Ruler
from longrnn.files.offsets.evidence import Evidence, Range, covered, flaws

_LINE_ENDS = re.compile(r"(?:\r|\n|\\n)+")

log = logging.getLogger(__name__)


class Mention(NamedTuple):
    """A span as its file gives it. Offsets that are not sound pass through, to be refused with all formats'."""

    start: Any
    end: Any
    labels: Sequence[Any]
    quoted: str | None = None
    """The text that it says it covers."""
    any_unit: bool = False
    """Whether it is from a tool whose files count in several units, so that another is no mistake."""
    suspect: Counting | None = None
    """How its tool is known to count, if not in code points."""
    details: Any = None
    """Whatever else its reader needs of it."""


def in_batches(mentions: Iterable[Mention]) -> Iterator[list[Mention]]:
    """Part a document's spans into lists of bounded size."""
    return batched(mentions, lambda mention: SPAN_BYTES + len(mention.quoted or "") + len(repr(mention.labels)))


class Placer:
    """Places the spans of one file or corpus, and gathers what they show of how it counts."""

    def __init__(self, reading: Reading) -> None:
        self._assumed = Counting(reading.offsets or PLAIN.unit)
        self._stated = reading.offsets is not None
        self._evidence = {counting: Evidence() for counting in COUNTINGS if counting != self._assumed}
        self._recounted = Counter[Counting]()
        self._first_recounted: dict[Counting, str] = {}

    def ranges(self, place: str, ruler: Ruler, mentions: Sequence[Mention]) -> list[tuple[Any, Any]]:
        """Give each span's start and end in code points."""
        found = [(_whole(mention.start), _whole(mention.end)) for mention in mentions]
        if ruler.is_plain and all(mention.quoted is None for mention in mentions):
            return found
        sound = [index for index, (start, end) in enumerate(found) if _is_sound(start, end)]
        batch = _Batch(place, ruler, [mentions[index] for index in sound], [found[index] for index in sound])
        for index, where in zip(sound, self._placed(batch), strict=True):
            found[index] = where
        return found

    def finish(self) -> None:
        """Say which spans were counted otherwise, and refuse or warn if those without a quoted text seem to be."""
        for counting, count in self._recounted.items():
            log.warning(
                f"{self._first_recounted[counting]} and on: spans whose quoted text shows that their offsets count "
                f"{counting}, and which were read so: {count:,}."
            )
        verdicts = {rival: each.verdict(in_bytes=rival.unit == "bytes") for rival, each in self._evidence.items()}
        if not (rivals := [rival for rival, verdict in verdicts.items() if verdict]):
            return
        rival = max(rivals, key=lambda rival: self._evidence[rival].better - self._evidence[rival].worse)
        evidence = self._evidence[rival]
        shown = f"{evidence.place}: {evidence.example} if offsets counted {rival}."
        advice = f"If that is how they count, {self._remedy(rival)}."
        if not self._stated:
            advice += " If not, pass --offsets code-points."
        if verdicts[rival] != "open":
            message = f"{shown} Of {evidence.moved:,} spans that this moves, {evidence.better:,} fit words better. "
            if verdicts[rival] == "certain" and not self._stated:
                raise LongRNNError(message + advice)
            log.warning(message + advice)
        elif not self._stated:
            log.warning(f"{shown} Nothing shows which is meant, and code points were taken. {advice}")

    def _placed(self, batch: "_Batch") -> list[Range]:
        """All spans by the first counting that suits all quoted texts or, failing that, each by its own."""
        indices = range(len(batch.mentions))
        quoting = [index for index in indices if batch.mentions[index].quoted is not None]
        common = self._counting_of(batch, quoting) if quoting else None
        found = []
        unconfirmed = []
        for index in indices:
            counting = common or self._assumed
            if not common and batch.mentions[index].quoted is not None:
                counting = self._counting_of(batch, [index]) or self._refuse_quoted(batch, index)
            where = batch.under(counting)[index]
            if NOWHERE in where:
                self._refuse_nowhere(batch, index)
            if where != batch.under(self._assumed)[index]:
                self._recounted[counting] += 1
                self._first_recounted.setdefault(counting, batch.place)
            elif batch.mentions[index].quoted is None:
                unconfirmed.append(index)
            found.append(where)
        self._weigh(batch, unconfirmed)
        return found

    def _counting_of(self, batch: "_Batch", indices: Sequence[int]) -> Counting | None:
        """The first counting that may be taken unasked, and under which these spans cover the text that they quote."""
        any_unit = not self._stated and all(batch.mentions[index].any_unit for index in indices)
        allowed = [counting for counting in COUNTINGS if any_unit or counting.unit == self._assumed.unit]
        return next((each for each in allowed if all(batch.agrees(index, each) for index in indices)), None)

    def _weigh(self, batch: "_Batch", indices: Sequence[int]) -> None:
        """Compare some spans, as they were taken, with what each other counting would make of them."""
        own = batch.ruler.simplest(self._assumed)
        rivals = [rival for rival in self._evidence if batch.ruler.simplest(rival) != own]
        assumed = batch.under(own)
        for index in indices if rivals else ():
            flawed = flaws(batch.text, *assumed[index])
            for rival in rivals:
                evidence = self._evidence[rival]
                if (flawed or not evidence.is_refuted) and (where := batch.under(rival)[index]) != assumed[index]:
                    evidence.add(batch.place, batch.text, batch.written[index], assumed[index], where)
                    evidence.suspected |= batch.mentions[index].suspect == rival

    def _remedy(self, counting: Counting) -> str:
        steps = [f"pass --offsets {counting.unit}"] if counting.unit != self._assumed.unit else []
        if counting.crlf_as_one:
            steps.append(r"replace each \r\n in the texts with \n")
        return " and ".join(steps)

    def _refuse_quoted(self, batch: "_Batch", index: int) -> NoReturn:
        start, end = batch.written[index]
        where = batch.under(self._assumed)[index]
        found = covered(batch.text, (start, end) if NOWHERE in where else where)
        if fitting := next((counting for counting in COUNTINGS if batch.agrees(index, counting)), None):
            advice = f"Its offsets count {fitting}: pass --offsets {fitting.unit}."
        else:
            advice = "Counting bytes or UTF-16 units does not explain it. Was the text changed after it was labelled?"
        said = quote(batch.mentions[index].quoted)
        raise LongRNNError(f"{batch.place}: span {start}-{end} covers {found} but says {said}. {advice}")

    def _refuse_nowhere(self, batch: "_Batch", index: int) -> NoReturn:
        start, end = batch.written[index]
        if self._assumed == PLAIN:
            problem = f"ends after the text, which has {len(batch.text)} characters"
        else:
            problem = f"ends after the text or cuts a character, if offsets count {self._assumed}"
        possible = [each for each in COUNTINGS if not any(NOWHERE in where for where in batch.under(each))]
        if fitting := next((counting for counting in possible if counting != self._assumed), None):
            advice = f"Were the offsets counted in {fitting}? Then {self._remedy(fitting)}."
        else:
            advice = "No other --offsets fits either. Was the text changed after it was labelled?"
        raise LongRNNError(f"{batch.place}: span {start}-{end} {problem}. {advice}")


class _Batch:
    """Some spans of one text, with their ranges under each counting that has been asked for."""

    def __init__(self, place: str, ruler: Ruler, mentions: Sequence[Mention], written: Sequence[Range]) -> None:
        self.place = place
        self.text: Text = ruler.text
        self.mentions = mentions
        self.written = written
        self.ruler = ruler
        self._ranges: dict[Counting, list[Range]] = {}

    def under(self, counting: Counting) -> list[Range]:
        """Give the ranges that the spans have if they are counted so."""
        if counting not in self._ranges:
            if (simplest := self.ruler.simplest(counting)) != counting:
                self._ranges[counting] = self.under(simplest)
            else:
                edges = self.ruler.positions([offset for pair in self.written for offset in pair], counting)
                self._ranges[counting] = list(zip(edges[::2], edges[1::2], strict=True))
        return self._ranges[counting]

    def agrees(self, index: int, counting: Counting) -> bool:
        """Say whether a span covers the text that it quotes. Tools quote a line end as an escape or a space."""
        start, end = self.under(counting)[index]
        quoted = self.mentions[index].quoted or ""
        if NOWHERE in (start, end) or end - start > 2 * len(quoted):
            return False
        found = self.text[start:end]
        return found == quoted or _LINE_ENDS.sub(" ", found) == _LINE_ENDS.sub(" ", quoted)


def _whole(offset: Any) -> Any:
    return int(offset) if type(offset) is float and offset.is_integer() else offset


def _is_sound(start: Any, end: Any) -> bool:
    return type(start) is type(end) is int and 0 <= start < end < 1 << 62
