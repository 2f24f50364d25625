"""Transcripts from the lines of GFF3 and GTF, which may come in any order and name their parents in many ways."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.genomes.formats.annotations import PSEUDOGENES
from longrnn.genomes.formats.transcripts import Exon, Transcript, from_five_prime, have_overlaps, open_ends

OPEN_TAGS = {OPEN_5: "cds_start_NF", OPEN_3: "cds_end_NF"}
"""Ensembl's and GENCODE's tags for an end that was not found."""

GeneLine = tuple[str, str, int, tuple[int, ...]]
"""A line's type in lower case, its attributes, and for a CDS or a codon its strand and the fields of its `Exon`."""

_ATTRIBUTE = re.compile(r'([^\s;="]+)(?:\s*=\s*([^;]*)|\s+"([^"]*)"|\s+([^;]*))')
_GTF = re.compile(r"(^|;)\s*(gene|transcript)_id\s+[^=\s]")
_GFF3 = re.compile(r'[^\s;="]+\s*=')
_NAMING_KEYS = ("transcript_id", "id", "protein_id")
_NAMING_KEYS_OF_GFF2 = ("name", "proteinid", "transcriptid", "transcript", "mrna", "cds", "sequence", "geneprediction")
"""JGI's, whose lines for codons have only the first, and then those of WormBase and others."""
_BIOTYPES = ("biotype", "gene_biotype", "gene_type", "transcript_biotype", "transcript_type")


class _Parent(NamedTuple):
    """A gene or a transcript, as far as it concerns the CDS within it."""

    parent: str | None = None
    is_gene: bool = False
    pseudo: bool = False
    partial: int = 0


@dataclass(slots=True)
class _Group:
    """The coding lines on one strand that name the same transcript."""

    whole: Transcript
    lacks: int
    """The ends for which a GTF has no codon here, though it has such codons elsewhere."""
    ids: list[str | None] = field(default_factory=list)
    """Each CDS line's own."""
    stops: tuple[Exon, ...] = ()
    pseudo: bool = False
    somehow_partial: bool = False

    def add(self, kind: str, exon: Exon, attributes: dict[str, str], text: str) -> None:
        """Take a line of a CDS or a stop codon, with what it says of its whole transcript."""
        whole = self.whole
        if kind == "stop_codon":
            self.stops += (exon,)
            self.lacks &= ~OPEN_3
        else:
            whole.exons.append(exon)
            self.ids.append(attributes.get("id") or attributes.get("proteinid"))
        partial = attributes.get("partial", "").lower()
        left = "start_range" in attributes or partial in ("10", "11")  # Prodigal has a digit for each end
        right = "end_range" in attributes or partial in ("01", "11")
        whole.partial |= open_ends(whole.strand, left=left, right=right) | _tagged(text)
        self.somehow_partial |= partial == "true"
        self.pseudo |= _is_pseudo(attributes)
        if re.fullmatch("[0-9]{1,2}", code := attributes.get("transl_table", "")):
            whole.genetic_code = int(code)
        if (gene := attributes.get("gene_id")) and gene != attributes.get("transcript_id"):  # UCSC repeats the one id
            whole.gene = gene

    def products(self) -> Iterable[list[Exon]]:
        """Give the exons of the parent's CDS, or of its several. An ID may name a whole CDS, or only one line of it."""
        exons = from_five_prime(self.whole.exons, self.whole.strand)
        by_id: dict[str | None, list[Exon]] = {}
        for id, exon in zip(self.ids, self.whole.exons, strict=True):
            by_id.setdefault(id, []).append(exon)
        if len(by_id) > 1 and (len(by_id) < len(exons) or have_overlaps(exons)):
            return by_id.values()
        for stop in self.stops:  # which may be split by an intron, and which the CDS may hold already
            touched = next((exon for exon in exons if exon.start <= stop.end and stop.start <= exon.end), stop)
            exons = [exon for exon in exons if exon is not touched]
            exons.append(touched._replace(start=min(touched.start, stop.start), end=max(touched.end, stop.end)))
        return [exons]


def transcripts_of(lines: Iterable[GeneLine], marked_ends: int, notes: Counter[str]) -> Iterator[Transcript]:
    """Make one sequence's transcripts. `marked_ends` are the ends for which the file has lines of codons."""
    parents, groups = _gathered(lines, marked_ends)
    strands = Counter(name for name, _ in groups)
    for (name, strand), group in groups.items():
        parent = parents.get(name, _Parent())
        if group.pseudo or parent.pseudo or parents.get(parent.parent, _Parent()).pseudo:
            notes[PSEUDOGENES] += 1
            continue
        gene = name if parent.is_gene else parent.parent or group.whole.gene
        partial = group.whole.partial | parent.partial | group.lacks
        is_trans_spliced = strands[name] > 1
        if is_trans_spliced or (group.somehow_partial and not partial):
            partial = OPEN_5 | OPEN_3
        for product in group.products():
            exons = from_five_prime(product, strand)
            if have_overlaps(exons):
                notes["transcripts whose lines overlap, so that each line counts as a partial one"] += 1
                yield from (
                    Transcript(strand, [exon], gene, OPEN_5 | OPEN_3, group.whole.genetic_code) for exon in exons
                )
            else:
                yield Transcript(strand, exons, gene, partial, group.whole.genetic_code)


def _gathered(
    lines: Iterable[GeneLine], marked_ends: int
) -> tuple[dict[Hashable, _Parent], dict[tuple[Hashable, int], _Group]]:
    """The genes and transcripts by their names, and the coding lines by their transcript's name and their strand."""
    parents: dict[Hashable, _Parent] = {}
    groups: dict[tuple[Hashable, int], _Group] = {}
    for kind, text, strand, numbers in lines:
        attributes = {key.lower(): "".join(values).strip(' "') for key, *values in _ATTRIBUTE.findall(text)}
        is_gtf = bool(_GTF.search(text))
        if not strand:
            if name := _gtf_name(attributes) if is_gtf else attributes.get("id"):
                parent = attributes.get("parent") or attributes.get("geneid")
                pseudo = kind.startswith("pseudogen") or _is_pseudo(attributes)
                parents.setdefault(name, _Parent(parent, kind.endswith("gene"), pseudo, _tagged(text)))
            continue
        exon = Exon(*numbers)
        names = [_gtf_name(attributes)] if is_gtf else _gff_names(attributes, text)
        for name in filter(None, names) if any(names) else [exon.line]:
            if not (group := groups.get((name, strand))):
                group = groups[name, strand] = _Group(Transcript(strand, []), marked_ends * is_gtf)
            if kind == "start_codon":
                group.lacks &= ~OPEN_5
            else:
                group.add(kind, exon, attributes, text)
    # A transcript may be cut so near its end that GTF has only a stop codon for it.
    return parents, {
        key: each for key, each in groups.items() if each.ids or (each.stops and each.whole.partial & OPEN_5)
    }


def _gtf_name(attributes: dict[str, str]) -> Hashable:
    """Both ids, since some files give all genes the same transcript_id."""
    ids = attributes.get("gene_id"), attributes.get("transcript_id")
    return ids if any(ids) else None


def _gff_names(attributes: dict[str, str], text: str) -> list[Hashable]:
    """The transcripts that a line belongs to. GFF2 has many keys for them, and before it there was just the name."""
    if parents := attributes.get("parent"):
        return [name.strip() for name in parents.split(",")]
    keys = _NAMING_KEYS if _GFF3.match(text) else (*_NAMING_KEYS, *_NAMING_KEYS_OF_GFF2)
    return [next(filter(None, map(attributes.get, keys)), None) if attributes else text.strip(".")]


def _is_pseudo(attributes: dict[str, str]) -> bool:
    if attributes.get("pseudo", "false").lower() != "false" or "pseudogene" in attributes:
        return True
    return any(attributes.get(key, "").endswith("pseudogene") for key in _BIOTYPES)


def _tagged(text: str) -> int:
    return sum(bit for bit, tag in OPEN_TAGS.items() if tag in text)
