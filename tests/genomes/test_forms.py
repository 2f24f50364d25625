"""The same genes give the same corpus, in whichever form they are written."""

import gzip
import json
import random

import pytest

from longrnn import Document, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from longrnn.genomes.exons import exons_of
from longrnn.genomes.finder.encoder import Bases
from longrnn.genomes.finder.targets import encode_labelled
from tests.genomes.support import (
    bed12,
    fasta,
    genbank,
    genes_of,
    genome,
    gff,
    gff_line,
    scheme_of,
    transcripts,
    without_stop,
)
from tests.support import contents, read_files, write_files

SCHEME = scheme_of(True, 2)


def nested_gff3(documents):
    lines = gff(documents, "ID=cds{name};Parent=t{name}")
    for each in documents:
        for exons in genes_of(each.spans):
            name = f"{each.id}.{exons[0].gene}"
            lines.append(gff_line(each.id, "gene", exons[0], exons[-1], f"ID=g{name}"))
            lines.append(gff_line(each.id, "mRNA", exons[0], exons[-1], f"ID=t{name};Parent=g{name}"))
    return lines


def gtf(documents):
    lines = []
    for each in documents:
        for exons in genes_of(each.spans):
            ids = f'gene_id "g{exons[0].gene}"; transcript_id "t{exons[0].gene}";'
            start = exons[-1].end - 3 if exons[0].label == "CDS+" else exons[0].start
            stop = Span(start, start + 3, exons[0].label)
            lines += [gff_line(each.id, "CDS", exon, exon, ids) for exon in without_stop(exons)]
            lines.append(gff_line(each.id, "stop_codon", stop, stop, ids))
    return lines


def jsonl(documents):
    def spans(document):
        return [{"start": s.start, "end": s.end, "label": s.label, "gene": f"g{s.gene}"} for s in document.spans]

    return [json.dumps({"text": each.content, "spans": spans(each)}) for each in documents]


def forms(documents, rng):
    """Each form's data: lines in any order, of any width and with any end, compressed or not, masked or not."""

    def shuffled(items):
        return rng.sample(items, len(items))

    def rewritten(document, spans):
        masked = "".join(rng.choice([base, base.lower()]) for base in document.content)
        return Document(masked, spans, id=document.id)

    def width():
        return rng.choice([7, 60, 80, 10_000])

    by_gene = [rewritten(each, [s for gene in shuffled(genes_of(each.spans)) for s in gene]) for each in documents]
    by_span = [rewritten(each, shuffled(each.spans)) for each in documents]
    annotations = {"a.gff3": nested_gff3, "a.gff": gff, "a.gtf": gtf, "a.bed": bed12}
    files = [{"a.fa": fasta(by_gene, width()), name: shuffled(write(documents))} for name, write in annotations.items()]
    files.append({"a.gff3": [*shuffled(gff(documents)), "##FASTA", *fasta(by_gene, width())]})
    files += [{"a.gb": genbank(by_gene, width())}, {"a.jsonl": jsonl(by_span)}]
    return by_span, [dict(saved(name, lines, rng) for name, lines in each.items()) for each in files]


def saved(name, lines, rng):
    end = rng.choice(["\n", "\r\n"])
    content = (end.join(lines) + rng.choice([end, ""])).encode()
    return rng.choice([(name, content), (name + ".gz", gzip.compress(content))])


def corpus_of(data):
    raw = read_labelled(data, Reading(), "genes")
    corpus, untaught = encode_labelled(raw, Bases(), SCHEME)
    assert not untaught
    columns = corpus.inputs, corpus.targets, corpus.offsets, exons_of(raw)
    return [(text.upper(), spans) for text, spans in contents(raw)], [each.read().tobytes() for each in columns]


@pytest.mark.parametrize("seed", range(6))
def test_every_form_gives_the_same_corpus(tmp_path, caplog, seed):
    rng = random.Random(seed)
    documents = [genome(rng.randint(1, 6), 10 * seed + number, id=f"c{number}") for number in range(3)]
    in_python, files = forms(documents, rng)
    expected = corpus_of(in_python)
    assert expected[0] == [(each.content, each.spans) for each in documents]
    for each in files:
        assert corpus_of(write_files(tmp_path, each)) == expected, list(each)
    assert not caplog.text


@pytest.mark.parametrize("attributes", ["Parent=t{name}", 'gene_id "g"; transcript_id "t{name}";'])
def test_the_order_of_lines_does_not_choose_among_isoforms(tmp_path, attributes):
    exons = [(0, 6, 1), (12, 21, 1), (0, 6, 2), (24, 33, 2), (3, 18, 3), (40, 49, 4)]
    document = Document("C" * 50, [Span(start, end, "CDS+", gene=gene) for start, end, gene in exons], id="c")
    lines = gff([document], attributes)
    found = set()
    for seed in range(8):
        random.Random(seed).shuffle(lines)
        raw = read_files(tmp_path, {"a.fa": ">c\n" + document.content, "a.gff": "\n".join(lines)})
        found.add((raw.identity()["sha256"], exons_of(raw).read().tobytes()))
    assert len(found) == 1 and len(transcripts(raw)) == 4
