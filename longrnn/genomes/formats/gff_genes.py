"""Transcripts from the lines of GFF3 and GTF, which may come in any order and name their parents in many ways."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from longrnn.files.batches import SPAN_BYTES
from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.files.spool import KeyedSpool
from longrnn.genomes.formats.annotations import Annotations
from longrnn.genomes.formats.transcripts import Exon, Transcript, has_overlaps, open_ends

CODONS = ("start_codon", "stop_codon")
OPEN_TAGS = {OPEN_5: "cds_start_NF", OPEN_3: "cds_end_NF"}
"""Ensembl's and GENCODE's tags for an end that was not found."""

_ATTRIBUTE = re.compile(r'([^\s;="]+)(?:\s*=\s*([^;]*)|\s+"([^"]*)"|\s+([^;]*))')
_GTF = re.compile(r"(^|;)\s*(gene|transcript)_id\s+[^=\s]")
_GFF3 = re.compile(r'[^\s;="]+\s*=')
_NAMING_KEYS = ("transcript_id", "id", "protein_id")
_NAMING_KEYS_OF_GFF2 = ("name", "proteinid", "transcriptid", "transcript", "mrna", "cds", "sequence", "geneprediction")
"""JGI's, whose lines for codons have only the first, and then those of WormBase and others."""
_BIOTYPES = ("biotype", "gene_biotype", "gene_type", "transcript_biotype", "transcript_type")
_LEAVES = ("exon", "intron", "five_prime_utr", "three_prime_utr", "utr", "match", "match_part", "cdna_match")
"""Common types that hold no CDS, and need not be remembered."""


class _Parent(NamedTuple):
    """A gene or a transcript, as far as it concerns the CDS within it."""

    parent: str | None
    is_gene: bool
    pseudo: bool
    partial: int


@dataclass(slots=True)
class _Group:
    """The coding lines on one strand that name the same transcript."""

    transcript: Transcript
    ids: list[int] = field(default_factory=list)
    """A hash of each CDS line's own ID."""
    stops: tuple[Exon, ...] = ()
    has_start: bool = False
    pseudo: bool = False
    somehow_partial: bool = False
    is_gtf: bool = False


class GeneLines:
    """Gathers a file's lines on disk, and then makes transcripts of them, one sequence at a time."""

    def __init__(self) -> None:
        self._parents = KeyedSpool[str, tuple[str, str]]()
        self._coding = KeyedSpool[str, tuple[str, int, tuple[int, ...], str]]()
        self._codons: set[str] = set()

    def add_parent(self, sequence: str, kind: str, text: str) -> None:
        """Remember a line that may be a gene or a transcript. `kind` is its type, in lower case."""
        if kind not in _LEAVES:
            self._parents.add(sequence, (kind, text), SPAN_BYTES + len(kind) + len(text))

    def add_coding(self, sequence: str, kind: str, strand: int, exon: Exon, text: str) -> None:
        """Take a line of a CDS, or of one of the `CODONS`."""
        self._coding.add(sequence, (kind, strand, tuple(exon), text), SPAN_BYTES + len(text))
        if kind in CODONS:
            self._codons.add(kind)

    def hand_over(self, found: Annotations) -> None:
        """Add all the transcripts to `found`."""
        for sequence in self._coding:
            genes = _Genes(self._codons)
            for kind, text in self._parents.of(sequence):
                genes.add_parent(kind, text)
            for kind, strand, exon, text in self._coding.of(sequence):
                genes.add_coding(kind, strand, Exon(*exon), text)
            genes.hand_over(found, sequence)


class _Genes:
    """The genes of one sequence, in a file that has lines for these `codons`."""

    def __init__(self, codons: set[str]) -> None:
        self._parents: dict[Hashable, _Parent] = {}
        self._groups: dict[tuple[Hashable, int], _Group] = {}
        self._codons = codons

    def add_parent(self, kind: str, text: str) -> None:
        """Take a line that may be a gene or a transcript."""
        attributes = _attributes(text)
        name = _gtf_name(attributes) if _GTF.search(text) else attributes.get("id")
        if name:
            parent = attributes.get("parent") or attributes.get("geneid")
            pseudo = kind.startswith("pseudogen") or _is_pseudo(attributes)
            self._parents.setdefault(name, _Parent(parent, kind.endswith("gene"), pseudo, _tagged(text)))

    def add_coding(self, kind: str, strand: int, exon: Exon, text: str) -> None:
        """Take a line of a CDS, or of one of the `CODONS`."""
        attributes = _attributes(text)
        is_gtf = bool(_GTF.search(text))
        names = [_gtf_name(attributes)] if is_gtf else _gff_names(attributes, text)
        for name in filter(None, names) if any(names) else [exon.line]:
            if not (group := self._groups.get((name, strand))):
                group = self._groups[name, strand] = _Group(Transcript(strand), is_gtf=is_gtf)
            if kind == "start_codon":
                group.has_start = True
                continue
            _describe(group, attributes, text)
            if kind == "stop_codon":
                group.stops += (exon,)
            else:
                group.transcript.add(exon)
                group.ids.append(hash(attributes.get("id") or attributes.get("proteinid")))

    def hand_over(self, found: Annotations, sequence: str) -> None:
        """Add the transcripts to `found`."""
        groups = {key: group for key, group in self._groups.items() if group.ids or _is_only_a_stop(group)}
        strands = Counter(name for name, _ in groups)
        for (name, _), group in groups.items():
            whole = group.transcript
            ancestors = list(self._ancestors(name))
            if group.pseudo or any(parent.pseudo for parent in ancestors):
                found.notes["pseudogenes, which are left out"] += 1
                continue
            if ancestors:
                parent = ancestors[0]
                whole.gene = name if parent.is_gene else parent.parent or whole.gene
                whole.partial |= parent.partial
            if group.is_gtf:
                whole.partial |= OPEN_5 * ("start_codon" in self._codons and not group.has_start)
                whole.partial |= OPEN_3 * ("stop_codon" in self._codons and not group.stops)
            if strands[name] > 1:
                found.notes["pieces of trans-spliced genes, which count as partial"] += 1
                whole.partial = OPEN_5 | OPEN_3
            if group.somehow_partial and not whole.partial:
                whole.partial = OPEN_5 | OPEN_3
            for transcript in _products(group):
                pieces = [transcript]
                if has_overlaps(transcript):
                    found.notes["transcripts whose lines overlap, so that each line counts as a partial one"] += 1
                    pieces = list(_apart(transcript))
                for piece in pieces:
                    found.add_transcript(sequence, piece)

    def _ancestors(self, name: Hashable) -> Iterator[_Parent]:
        """A CDS's transcript and gene."""
        for _ in range(2):
            if parent := self._parents.get(name):
                yield parent
                name = parent.parent


def _attributes(text: str) -> dict[str, str]:
    """The last column in either dialect, with its keys in lower case."""
    return {key.lower(): (one or two or three).strip(' "') for key, one, two, three in _ATTRIBUTE.findall(text)}


def _gtf_name(attributes: dict[str, str]) -> Hashable:
    """Both ids, since some files give all genes the same transcript_id."""
    ids = attributes.get("gene_id"), attributes.get("transcript_id")
    return ids if any(ids) else None


def _gff_names(attributes: dict[str, str], text: str) -> list[Hashable]:
    """The transcripts that a line belongs to. GFF2 has many keys for them, and before it there was just the name."""
    if parents := attributes.get("parent"):
        return [name.strip() for name in parents.split(",")]
    keys = _NAMING_KEYS if _GFF3.match(text) else (*_NAMING_KEYS, *_NAMING_KEYS_OF_GFF2)
    name = next(filter(None, map(attributes.get, keys)), None) if attributes else text.strip(".")
    return [name] if name else []


def _is_pseudo(attributes: dict[str, str]) -> bool:
    if attributes.get("pseudo", "false").lower() != "false" or "pseudogene" in attributes:
        return True
    return any(attributes.get(key, "").endswith("pseudogene") for key in _BIOTYPES)


def _tagged(text: str) -> int:
    return sum(bit for bit, tag in OPEN_TAGS.items() if tag in text)


def _describe(group: _Group, attributes: dict[str, str], text: str) -> None:
    """Take what a line says of its whole transcript."""
    transcript = group.transcript
    partial = attributes.get("partial", "").lower()
    left = "start_range" in attributes or partial in ("10", "11")  # Prodigal has a digit for each end
    right = "end_range" in attributes or partial in ("01", "11")
    transcript.partial |= open_ends(transcript.strand, left=left, right=right) | _tagged(text)
    group.somehow_partial |= partial == "true"
    group.pseudo |= _is_pseudo(attributes)
    if re.fullmatch("[0-9]{1,2}", code := attributes.get("transl_table", "")):
        transcript.genetic_code = int(code)
    if (gene := attributes.get("gene_id")) and gene != attributes.get("transcript_id"):  # UCSC repeats the one id
        transcript.gene = gene


def _is_only_a_stop(group: _Group) -> bool:
    """Whether a transcript is cut so near its end that GTF has no CDS for it."""
    return bool(group.stops and group.transcript.partial & OPEN_5)


def _products(group: _Group) -> list[Transcript]:
    """A parent's CDS, or its several. An ID may name a whole CDS, or only one line of it."""
    whole = group.transcript
    count = len(set(group.ids))
    if count > 1 and (count < len(whole.from_five_prime()) or has_overlaps(whole)):
        products = {id: Transcript(whole.strand, whole.gene, whole.partial, whole.genetic_code) for id in group.ids}
        for id, exon in zip(group.ids, whole.exons, strict=True):
            products[id].add(exon)
        return list(products.values())
    for stop in group.stops:
        whole.add_stop(stop)
    return [whole]


def _apart(whole: Transcript) -> Iterator[Transcript]:
    """Each exon by itself, where the file does not say which of them belong together."""
    for exon in whole.from_five_prime():
        piece = Transcript(whole.strand, whole.gene, OPEN_5 | OPEN_3, whole.genetic_code)
        piece.add(exon)
        yield piece
