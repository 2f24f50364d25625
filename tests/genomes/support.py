"""Made-up genomes with valid genes, the files that hold them, and a plain check of a gene."""

import dataclasses
import itertools
import re

import numpy as np

from longrnn import Document, Span
from longrnn.genomes.codes import genetic_code, reverse_complement
from longrnn.genomes.exons import exons_of
from longrnn.genomes.finder.automata import Lengths
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.transcripts import SPLICED_LENGTHS, UNSPLICED_LENGTHS
from tests.support import write_files

SMALL = {"hidden_size": 8, "embed_size": 8, "bptt": 450, "batch_size": 4, "lr": 0.03}
CODONS = ["GCC", "GAG", "CTG", "AAG", "ACC", "TGG", "TAC"]
"""So few that a gene is easy to see. Some begin as a stop does."""


def letters(rng, length, alphabet="ACGT"):
    return "".join(rng.choice(list(alphabet), length))


def gene(rng, spliced):
    """Its bases, and its exons within them."""
    coding = "ATG" + "".join(rng.choice(CODONS, rng.integers(30, 60))) + rng.choice(["TAA", "TAG", "TGA"])
    cuts = np.sort(rng.choice(np.arange(20, len(coding) - 20, 20), rng.integers(3) * spliced, replace=False))
    text, exons = "", []
    for start, stop in itertools.pairwise([0, *cuts.tolist(), len(coding)]):
        text += f"GTAAGT{letters(rng, rng.integers(15, 30), 'AT')}TTTCAG" if start else ""
        exons.append((len(text), len(text) + stop - start))
        text += coding[start:stop]
    return text, exons


def genome(genes, seed=0, spliced=True, id="chr"):
    rng, text, spans = np.random.default_rng(seed), "", []
    for number in range(1, genes + 1):
        bases, exons = gene(rng, spliced)
        bases, exons, label = "CAAAAA" + bases, [(start + 6, end + 6) for start, end in exons], "CDS+"
        if rng.integers(2):
            exons = [(len(bases) - end, len(bases) - start) for start, end in reversed(exons)]
            bases, label = reverse_complement(bases), "CDS-"
        text += letters(rng, rng.integers(20, 120))
        spans += [Span(len(text) + start, len(text) + end, label, gene=number) for start, end in exons]
        text += bases
    return Document(text + letters(rng, 50), spans, id=id)


def fasta(documents, width=60):
    return [line for each in documents for line in [f">{each.id} text", *re.findall(f".{{1,{width}}}", each.content)]]


def without_stop(exons):
    """A gene's exons, three bases shorter at its 3' end."""
    if exons[0].label == "CDS+":
        return [*exons[:-1], dataclasses.replace(exons[-1], end=exons[-1].end - 3)]
    return [dataclasses.replace(exons[0], start=exons[0].start + 3), *exons[1:]]


def without_stops(document):
    spans = [exon for exons in genes_of(document.spans) for exon in without_stop(exons)]
    return Document(document.content, spans, id=document.id)


def gff_line(id, kind, first, last, attributes):
    return f"{id}\tx\t{kind}\t{first.start + 1}\t{last.end}\t.\t{first.label[-1]}\t.\t{attributes}"


def gff(documents, attributes="Parent={name}"):
    """Only the lines of CDS."""
    return [
        gff_line(each.id, "CDS", span, span, attributes.format(name=f"{each.id}.{span.gene}"))
        for each in documents
        for span in each.spans or ()
    ]


def bed12(documents):
    lines = []
    for each in documents:
        for exons in genes_of(each.spans):
            start, end = exons[0].start, exons[-1].end
            sizes = ",".join(str(exon.end - exon.start) for exon in exons)
            starts = ",".join(str(exon.start - start) for exon in exons)
            columns = each.id, start, end, "t", 0, exons[0].label[-1], start, end, 0, len(exons), sizes, starts
            lines.append("\t".join(map(str, columns)))
    return lines


def genbank(documents, width=60):
    lines = []
    for each in documents:
        lines += [f"LOCUS       {each.id} {len(each.content)} bp DNA", "FEATURES", "     source          1..9"]
        for exons in genes_of(each.spans or ()):
            location = "join(" + f",\n{'':21}".join(f"{exon.start + 1}..{exon.end}" for exon in exons) + ")"
            location = location if exons[0].label == "CDS+" else f"complement({location})"
            lines += [*f"     CDS             {location}".splitlines(), f'{"":21}/locus_tag="g{exons[0].gene}"']
        rows = (f"{at + 1:9} {each.content[at : at + width].lower()}" for at in range(0, len(each.content), width))
        lines += ["ORIGIN", *rows, "//"]
    return lines


def write_lines(folder, files):
    return write_files(folder, {name: "".join(line + "\n" for line in lines) for name, lines in files.items()})


def write_genome(folder, *documents):
    folder.mkdir(exist_ok=True)
    return write_lines(folder, {"a.fa": fasta(documents), "a.gff3": ["##gff-version 3", *gff(documents)]})


def transcripts(raw):
    """Each transcript's strand, partial ends, and exons with their phases, from 5' to 3'."""
    found = {}
    for start, end, _, transcript, strand, phase, partial in exons_of(raw).read().tolist():
        found.setdefault(transcript, (strand, partial, []))[2].append((start, end, phase))
    return list(found.values())


def genes_of(spans):
    return [list(exons) for _, exons in itertools.groupby(spans, lambda span: span.gene)]


def is_valid(text, exons, code=1):
    """Whether exons `(start, end)` of the forward strand are a whole gene, by the rules as a textbook has them."""
    coding = "".join(text[start:end] for start, end in exons)
    protein = "".join(genetic_code(code).amino_acids.get(coding[at : at + 3], "X") for at in range(0, len(coding), 3))
    introns = [text[left[1] : right[0]] for left, right in itertools.pairwise(exons)]
    return (
        len(coding) % 3 == 0
        and coding[:3] in genetic_code(code).starts
        and protein.find("*") == len(protein) - 1
        and not any("NN" in text[start:end] for start, end in exons)
        and all(intron[:2] in ("GT", "GC") and intron.endswith("AG") and len(intron) > 3 for intron in introns)
        and all(end - start >= 3 for start, end in exons)
    )


def scheme_of(spliced, tick, starts=("ATG",), code=1):
    """A scheme whose chains have a bias of their own for each state."""
    chains = SPLICED_LENGTHS if spliced else UNSPLICED_LENGTHS
    biased = (chain._replace(biases=tuple(-0.1 * np.arange(len(chain.biases)))) for chain in chains)
    return GeneScheme(spliced, code, starts, tick, Lengths(*biased), site_bonus=1.0)
