"""Spans from the offsets that a file gives to their positions in the text, so that none is shifted in silence.

A span that quotes its text settles how it is counted. The others are taken as `--offsets` says. Without that flag they
are taken as code points, and the file is refused at its end if another counting may well be meant.
"""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, batched
from longrnn.files.long_text import Text
from longrnn.files.offsets.counting import COUNTINGS, NOWHERE, PLAIN, Counting, Range, Ruler
from longrnn.files.offsets.evidence import Evidence, fits_words

_LINE_ENDS = re.compile(r"(?:\r|\n|\\n)+")
_REFUTING = 1000
"""Once a counting would break so many spans, only those that do not fit words are still compared with it."""


class Mention(NamedTuple):
    """A span as its file gives it. One that is not sound passes through, to be refused with those of all formats."""

    start: int
    end: int
    label: str
    quoted: str | None = None
    """The text that it says it covers."""
    details: Mapping[str, object] = {}
    """Whatever else its reader needs of it."""


class Placer:
    """Places the spans of one file or corpus, and gathers what they show of how it counts."""

    def __init__(self, reading: Reading) -> None:
        self._assumed = Counting(reading.offsets or PLAIN.unit)
        self._stated = reading.offsets is not None
        self._evidence = defaultdict[Counting, Evidence](Evidence)

    def placed(
        self, place: str, text: Text | None, mentions: Iterable[Mention], *, any_unit: bool = False
    ) -> Iterator[list[Mention]]:
        """Give a document's spans in batches, with offsets in code points. Rows of numbers have no `text`.

        With `any_unit`, they are from a tool whose files count in several units, so that another is no mistake.
        """
        ruler = None
        for given in batched(mentions, lambda each: SPAN_BYTES + len(each.quoted or "") + len(str(each.label))):
            ruler = ruler or Ruler(text or "")
            is_settled = text is None or (ruler.is_plain and all(mention.quoted is None for mention in given))
            if is_settled or not all(map(_is_sound, given)):
                yield given
            else:
                ranges = self._ranges(_Batch(place, ruler, given), any_unit and not self._stated)
                yield [Mention(start, end, *each[2:]) for each, (start, end) in zip(given, ranges, strict=True)]

    def finish(self) -> None:
        """Refuse the spans, if those that quote no text may well be counted otherwise."""
        rivals = [rival for rival, each in self._evidence.items() if each.raises_doubt(in_bytes=rival.unit == "bytes")]
        if rivals:
            rival = max(rivals, key=lambda rival: self._evidence[rival].mended - self._evidence[rival].broken)
            raise LongRNNError(
                f"{self._evidence[rival].example} if offsets counted {rival}. If that is how they count, "
                f"{self._remedy(rival)}. If not, pass --offsets code-points."
            )

    def _ranges(self, batch: "_Batch", any_unit: bool) -> list[Range]:
        """All spans by the first counting that suits all quoted texts or, failing that, each by its own."""
        allowed = [each for each in COUNTINGS if any_unit or each.unit == self._assumed.unit]
        quoting = [index for index, mention in enumerate(batch.mentions) if mention.quoted is not None]
        common = batch.counting_of(quoting, allowed)
        found = list(batch.under(common or self._assumed))
        for index in () if common else quoting:
            if not (own := batch.counting_of([index], allowed)):
                raise self._misquoted(batch, index)
            found[index] = batch.under(own)[index]
        for index, where in enumerate(found):
            if NOWHERE in where:
                raise self._nowhere(batch, index)
        if not self._stated and common in (PLAIN, None) and len(quoting) < len(found):
            self._weigh(batch, any_unit)
        return found

    def _weigh(self, batch: "_Batch", any_unit: bool) -> None:
        """Compare the spans that quote no text with what each other counting would make of them."""
        rivals = [rival for rival in COUNTINGS if batch.ruler.simplest(rival) != PLAIN]
        for index, (start, end, _, quoted, _) in enumerate(batch.mentions):
            fits = fits_words(batch.text, start, end)
            for rival in rivals if quoted is None else ():
                evidence = self._evidence[rival]
                if (fits and evidence.broken >= _REFUTING) or (where := batch.under(rival)[index]) == (start, end):
                    continue
                would_fit = fits_words(batch.text, *where)
                if would_fit and (not evidence.example or not (fits or evidence.mended)):
                    evidence.example = f"{batch.covers(index, (start, end))}, and would cover {batch.show(where)}"
                evidence.add(fits, would_fit)
                evidence.is_usual |= any_unit and rival.unit != "bytes" and not rival.accents_composed

    def _remedy(self, counting: Counting) -> str:
        steps = [f"pass --offsets {counting.unit}"] if counting.unit != self._assumed.unit else []
        if counting.crlf_as_one:
            steps.append(r"replace each \r\n in the texts with \n")
        return "compose the texts' accents (NFC)" if counting.accents_composed else " and ".join(steps)

    def _misquoted(self, batch: "_Batch", index: int) -> LongRNNError:
        mention = batch.mentions[index]
        where = batch.under(self._assumed)[index]
        if fitting := batch.counting_of([index], COUNTINGS):
            advice = f"Its offsets count {fitting}: pass --offsets {fitting.unit}."
        else:
            advice = "Counting bytes or UTF-16 units does not explain it. Was the text changed after it was labelled?"
        covers = batch.covers(index, mention[:2] if NOWHERE in where else where)
        return LongRNNError(f"{covers} but says {quote(mention.quoted)}. {advice}")

    def _nowhere(self, batch: "_Batch", index: int) -> LongRNNError:
        start, end = batch.mentions[index][:2]
        if self._assumed == PLAIN:
            problem = f"ends after the text, which has {len(batch.text)} characters"
        else:
            problem = f"ends after the text or cuts a character, if offsets count {self._assumed}"
        if fitting := next((each for each in COUNTINGS if NOWHERE not in itertools.chain(*batch.under(each))), None):
            advice = f"Were the offsets counted in {fitting}? Then {self._remedy(fitting)}."
        else:
            advice = "No other --offsets fits either. Was the text changed after it was labelled?"
        return LongRNNError(f"{batch.place}: span {start}-{end} {problem}. {advice}")


class _Batch:
    """Some spans of one text, with their ranges under each counting that has been asked for."""

    def __init__(self, place: str, ruler: Ruler, mentions: list[Mention]) -> None:
        self.place = place
        self.ruler = ruler
        self.text = ruler.text
        self.mentions = mentions
        self._ranges: dict[Counting, list[Range]] = {}

    def under(self, counting: Counting) -> list[Range]:
        """Give the ranges that the spans have if they are counted so."""
        if counting not in self._ranges:
            if (simplest := self.ruler.simplest(counting)) != counting:
                self._ranges[counting] = self.under(simplest)
            else:
                self._ranges[counting] = self.ruler.ranges([mention[:2] for mention in self.mentions], counting)
        return self._ranges[counting]

    def counting_of(self, indices: list[int], countings: Iterable[Counting]) -> Counting | None:
        """Find the first of some countings under which some spans all cover the text that they quote."""
        return next((each for each in countings if all(self._agrees(index, each) for index in indices)), None)

    def covers(self, index: int, where: Range) -> str:
        """Begin a message on what a span covers."""
        return f"{self.place}: span {self.mentions[index].start}-{self.mentions[index].end} covers {self.show(where)}"

    def show(self, where: Range) -> str:
        """Quote the start of a range, for a message."""
        start, end = where
        return quote(self.text[start : min(end, start + 1000)])

    def _agrees(self, index: int, counting: Counting) -> bool:
        start, end = self.under(counting)[index]
        quoted = self.mentions[index].quoted or ""
        if NOWHERE in (start, end) or end - start > 2 * len(quoted):
            return False
        found = self.text[start:end]
        return found == quoted or _comparable(found) == _comparable(quoted)


def _comparable(text: str) -> str:
    """Tools quote a line end as an escape or a space."""
    return _LINE_ENDS.sub(" ", unicodedata.normalize("NFC", text))


def _is_sound(mention: Mention) -> bool:
    return type(mention.start) is type(mention.end) is int and 0 <= mention.start < mention.end < 1 << 62
