"""Made-up genomes with valid genes, and a plain check of a gene."""

import itertools

import numpy as np

from longrnn import Document, Span
from longrnn.genomes.codes import GENETIC_CODES, reverse_complement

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


def write_genome(folder, *documents):
    lines = ["##gff-version 3"]
    for document in documents:
        for s in document.spans or ():
            parent = f"Parent={document.id}.{s.gene}"
            lines.append(f"{document.id}\tx\tCDS\t{s.start + 1}\t{s.end}\t.\t{s.label[-1]}\t.\t{parent}")
    folder.mkdir(exist_ok=True)
    (folder / "a.fa").write_text("".join(f">{document.id}\n{document.content}\n" for document in documents))
    (folder / "a.gff3").write_text("\n".join(lines) + "\n")
    return [folder / "a.fa", folder / "a.gff3"]


def genes_of(spans):
    return [list(exons) for _, exons in itertools.groupby(spans, lambda span: span.gene)]


def is_valid(text, exons, code=1):
    """Whether exons `(start, end)` of the forward strand are a whole gene, by the rules as a textbook has them."""
    coding = "".join(text[start:end] for start, end in exons)
    protein = GENETIC_CODES[code].translate(coding)
    introns = [text[left[1] : right[0]] for left, right in itertools.pairwise(exons)]
    return (
        len(coding) % 3 == 0
        and coding[:3] in GENETIC_CODES[code].starts
        and protein.find("*") == len(protein) - 1
        and not any("NN" in text[start:end] for start, end in exons)
        and all(intron[:2] in ("GT", "GC") and intron.endswith("AG") and len(intron) > 3 for intron in introns)
        and all(end - start >= 3 for start, end in exons)
    )
