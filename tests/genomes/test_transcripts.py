"""Whole transcripts, from each format that has them."""

import json
import re
import tracemalloc

import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.files.span_json import json_stream
from longrnn.genomes.exons import WRAPS, Transcripts, exons_of
from tests.genomes.samples import FASTA, GENBANK, GFF, GTF
from tests.genomes.support import transcripts
from tests.support import contents, read_files, write_files

BASES = "C" * 100
CIRCULAR = "region 1 100 + . Is_circular=true"
BOTH = OPEN_5 | OPEN_3


def gff(folder, *lines, bases=BASES, **reading):
    """Read lines of type, start, end, strand, phase and attributes."""
    text = "".join("c\t.\t{}\t{}\t{}\t.\t{}\t{}\t{}\n".format(*line.split(maxsplit=5)) for line in lines)
    return read_files(folder, {"a.fa": f">c\n{bases}", "a.gff": text}, **reading)


def genbank(folder, *features, shape="linear", **reading):
    """Read features of a type, a location and qualifiers, with spaces between them."""
    table = "".join(f"     {kind:16}" + f"\n{' ' * 21}".join(rest) + "\n" for kind, *rest in map(str.split, features))
    text = f"LOCUS c 100 bp DNA {shape}\nFEATURES\n{table}ORIGIN\n 1 {BASES}\n//\n"
    return read_files(folder, {"a.gb": text}, **reading)


def genes(raw):
    """The number of each transcript's gene."""
    return list(dict(exons_of(raw).read()[["transcript", "gene"]].tolist()).values())


def ids(name):
    return f'gene_id "g{name}"; transcript_id "{name}";'


@pytest.mark.parametrize(
    "files",
    [
        {"a.fa": FASTA, "a.gtf": GTF},
        {"a.fa": FASTA, "a.gtf": GTF.replace("1\t6", "1\t9").replace("15\t20", "12\t20")},
        {"a.fa": FASTA, "a.gtf": "".join(line for line in GTF.splitlines(True) if "stop" not in line)},
        {"a.fa": FASTA, "a.gff3": GFF.replace("12\t20", "15\t20")},
        {"a.fa": FASTA, "a.gff3": GFF.replace("CDS", "SO:0000316")},
        {
            "a.fa": FASTA,
            "a.bed": "c1 0 11 a 0 + 0 9 0 1 11, 0,\nc1 9 20 b 0 - 11 20 0 1 11 0\nc1 0 4 c 0 + 0 0 0 1 4 0",
        },
        {"a.fa": FASTA, "a.gtf": GTF.replace('"', '""').replace("gene_id", '"gene_id').replace(";\n", ';"\n')},
        {"a.fa": FASTA, "a.gtf": re.sub("[^\t\n]+", r'"\g<0>"', GTF.replace('"', '\\"'))},
        {"a.fa": FASTA, "a.gff3": GFF.replace("\t20\t", "\t2e+01\t").replace("\t12\t", "\t12.0\t")},
        {
            "a.fa": FASTA,
            "a.bed": '"chrom" "start" "end"\n"c1" 0 9 "a" 0 "+" 0 9 0 1 "9," "0,"\n'
            "c1 11.0 20 b 0 - 11 2e+01 0 1.0 9.0 0.0",
        },
        {"a.gbk": GENBANK},
        {"a.txt": GENBANK},
    ],
)
def test_all_formats_give_the_same_genes_with_their_stop_codons(tmp_path, files):
    raw = read_files(tmp_path, files)
    assert transcripts(raw) == [(1, 0, [(0, 9, 0)]), (-1, 0, [(11, 20, 0)])]
    assert raw.identity() == read_files(tmp_path, {"b.fa": FASTA, "b.gff3": GFF}).identity()


def test_a_gtf_without_stop_lines_is_not_lengthened_past_a_stop_that_it_includes(tmp_path):
    raw = gff(tmp_path, f"CDS 1 9 + 0 {ids(1)}", f"CDS 13 18 + 0 {ids(2)}", bases="ATGAAATAATAGATGAAACCC")
    assert transcripts(raw) == [(1, 0, [(0, 9, 0)]), (1, 0, [(12, 18, 0)])]


def test_a_stop_codon_in_another_frame_is_not_taken(tmp_path):
    assert transcripts(gff(tmp_path, "CDS 2 6 + 0 .", bases="ATGAAATAA")) == [(1, 0, [(1, 6, 0)])]


def test_the_stop_codon_of_a_transcript_across_the_origin_is_sought_at_its_end(tmp_path):
    bases = "C" * 15 + "TAG" + "C" * 72 + "TAA" + "C" * 7
    raw = gff(tmp_path, CIRCULAR, "CDS 82 90 + 0 ID=a", "CDS 10 15 + 0 ID=a", bases=bases)
    assert transcripts(raw) == [(1, WRAPS, [(81, 90, 0), (9, 18, 0)])]


@pytest.mark.parametrize("attributes", ["proteinId {}", "protein_id=p{}", "{}"])
def test_the_lines_of_a_gene_are_joined_by_the_key_that_names_it(tmp_path, attributes):
    lines = (f"CDS {start} {start + 2} + . {attributes.format(start // 10)}" for start in (1, 7, 13, 18))
    assert [len(exons) for *_, exons in transcripts(gff(tmp_path, *lines))] == [2, 2]


def test_a_stop_codon_may_lie_across_an_intron_or_beyond_one(tmp_path):
    raw = gff(
        tmp_path,
        *(f"stop_codon 11 12 - 2 {ids(1)}", f"CDS 31 39 - 0 {ids(1)}", f"stop_codon 30 30 - 0 {ids(1)}"),
        *(f"CDS 51 59 + 0 {ids(2)}", f"stop_codon 71 73 + 0 {ids(2)}"),
    )
    assert transcripts(raw) == [(-1, 0, [(29, 39, 0), (10, 12, 2)]), (1, 0, [(50, 59, 0), (70, 73, 0)])]


def test_isoforms_are_whole_and_share_their_gene_and_perhaps_a_line(tmp_path):
    raw = gff(
        tmp_path,
        *("CDS 41 45 + 2 ID=x;Parent=a,b", "CDS 1 4 + 0 ID=y;Parent=a", "CDS 11 17 + 0 ID=z;Parent=b"),
        *("CDS 41 49 + 0 Parent=c", "mRNA 1 45 + . ID=a;Parent=g", "mRNA 11 45 + . ID=b;Parent=g"),
        "mRNA 41 49 + . ID=c;Parent=h",
    )
    assert [exons for *_, exons in transcripts(raw)] == [
        [(0, 4, 0), (40, 45, 2)],
        [(10, 17, 0), (40, 45, 2)],
        [(40, 49, 0)],
    ]
    assert genes(raw) == [0, 0, 1]


def test_transcripts_that_name_no_gene_are_isoforms_if_they_share_a_frame(tmp_path):
    places = "4 30 +", "10 33 +", "29 40 +", "10 33 -", "34 42 +"
    assert genes(gff(tmp_path, *(f"CDS {place} 0 Parent=t{n}" for n, place in enumerate(places)))) == [0, 1, 0, 2, 3]


def test_one_parent_may_have_several_products_and_one_id_may_serve_several_genes(tmp_path):
    raw = gff(tmp_path, "gene 1 30 + . ID=g", "CDS 1 30 + 0 ID=a;Parent=g", "CDS 2 13 + 0 ID=b;Parent=g")
    assert (transcripts(raw), genes(raw)) == ([(1, 0, [(0, 30, 0)]), (1, 0, [(1, 13, 0)])], [0, 0])
    lines = (f'CDS {start} {start + 8} + 0 gene_id "{start}"; transcript_id "unknown";' for start in (1, 21))
    assert genes(gff(tmp_path, *lines)) == [0, 1]


@pytest.mark.parametrize(
    ("lines", "partial"),
    [
        (["CDS 1 9 + 0 partial=true;start_range=.,1"], OPEN_5),
        (["CDS 1 9 - 0 partial=true;start_range=.,1"], OPEN_3),
        (["CDS 1 3 + 0 ID=a;partial=true", "CDS 7 9 + 0 ID=a;partial=true;end_range=9,."], OPEN_3),
        (["CDS 1 9 + 0 partial=true"], BOTH),
        (["CDS 1 9 - 0 ID=1_1;partial=01"], OPEN_5),
        (["CDS 1 9 - 0 ID=1_1;partial=00"], 0),
        (["CDS 1 11 + 2 ."], OPEN_5),
        (["CDS 1 9 + 0 Parent=t", "mRNA 1 9 + . ID=t;tag=basic,cds_end_NF"], OPEN_3),
        (["CDS 1 9 + 0 Parent=t", "mRNA 1 9 + . ID=t;partial=true;start_range=.,1"], 0),
        ([f'CDS 1 9 + 0 {ids(1)} tag "cds_start_NF"; tag "basic";'], OPEN_5),
        ([f"CDS 1 9 + 0 {ids(1)}", f"start_codon 21 23 + 0 {ids(2)}", f"stop_codon 10 12 + 0 {ids(1)}"], OPEN_5),
        ([f"CDS 1 9 + 0 {ids(1)}", f"start_codon 1 3 + 0 {ids(1)}", f"stop_codon 30 32 + 0 {ids(2)}"], OPEN_3),
    ],
)
def test_partial_ends_are_known_however_they_are_marked(tmp_path, lines, partial):
    assert [found for _, found, _ in transcripts(gff(tmp_path, *lines))] == [partial]


@pytest.mark.parametrize(
    "lines",
    [
        ["CDS 1 9 + 0 pseudo=true"],
        ["CDS 1 9 + 0 Parent=t", "mRNA 1 9 + . ID=t;Parent=g", "pseudogene 1 9 + . ID=g"],
        [f'CDS 1 9 + 0 {ids(1)} gene_biotype "polymorphic_pseudogene";'],
    ],
)
def test_pseudogenes_are_left_out_and_counted(tmp_path, caplog, lines):
    raw = gff(tmp_path, *lines, "CDS 21 29 + 0 Note=not a pseudogene;pseudo=false")
    assert (transcripts(raw), raw.spans) == ([(1, 0, [(20, 29, 0)])], 1)
    assert "pseudogenes, which are left out: 1" in caplog.text


@pytest.mark.parametrize(
    ("lines", "location", "expected"),
    [
        (["CDS 91 105 + 0 ."], "91..5", (1, WRAPS, [(90, 100, 0), (0, 5, 2)])),
        (["CDS 91 105 - 0 ."], "complement(join(91..100,1..5))", (-1, WRAPS, [(0, 5, 0), (90, 100, 1)])),
        (["CDS 1 5 + . ID=a", "CDS 91 100 + . ID=a"], "join(91..100,1..5)", (1, WRAPS, [(90, 100, 0), (0, 5, 2)])),
        (["CDS 81 90 + 0 ID=a", "CDS 111 115 + 2 ID=a"], "join(81..90,11..15)", (1, WRAPS, [(80, 90, 0), (10, 15, 2)])),
        (
            ["CDS 91 110 + 0 ID=a", "CDS 110 119 + 1 ID=a"],
            "join(91..100,1..10,10..19)",
            (1, WRAPS, [(90, 100, 0), (0, 10, 2), (9, 19, 1)]),
        ),
        (["CDS 11 20 + 0 ID=a", "CDS 31 35 + 2 ID=a"], "join(11..20,31..35)", (1, 0, [(10, 20, 0), (30, 35, 2)])),
    ],
)
def test_a_transcript_may_cross_the_origin_of_a_circular_sequence(tmp_path, lines, location, expected):
    assert transcripts(gff(tmp_path, CIRCULAR, *lines)) == [expected]
    assert transcripts(genbank(tmp_path, f"CDS {location}", shape="circular")) == [expected]


def test_other_types_wrap_too_and_give_no_transcripts(tmp_path):
    raw = gff(tmp_path, CIRCULAR, "tRNA 111 120 + . .", "CDS 31 39 + 0 .", gff_type="tRNA")
    assert (contents(raw)[0][1], transcripts(raw)) == ([Span(10, 20, "tRNA+")], [])
    raw = genbank(tmp_path, "tRNA complement(11..20)", "CDS 31..39", gff_type="tRNA")
    assert (contents(raw)[0][1], transcripts(raw)) == ([Span(10, 20, "tRNA-")], [])


def test_the_pieces_of_a_trans_spliced_gene_are_partial(tmp_path):
    raw = gff(tmp_path, "CDS 1 4 + 0 Parent=t", "CDS 21 25 - 2 Parent=t")
    assert transcripts(raw) == [(1, BOTH, [(0, 4, 0)]), (-1, BOTH, [(20, 25, 2)])]
    raw = genbank(tmp_path, "CDS join(1..4,X1.1:5..7,complement(21..25))")
    assert transcripts(raw) == [(1, OPEN_3, [(0, 4, 0)]), (-1, OPEN_5, [(20, 25, 2)])]


def test_lines_that_cannot_be_one_transcript_are_not_joined(tmp_path, caplog):
    raw = gff(tmp_path, 'CDS 1 30 + 0 gene_id "g";', 'CDS 10 30 + 0 gene_id "g";')
    assert transcripts(raw) == [(1, BOTH, [(0, 30, 0)]), (1, BOTH, [(9, 30, 0)])]
    assert "transcripts whose lines overlap" in caplog.text
    assert genes(gff(tmp_path, 'CDS 1 9 + 0 gene_id "";', 'CDS 21 29 + 0 gene_id "";')) == [0, 1]


def test_declared_genetic_codes_are_collected(tmp_path):
    assert Transcripts.of(gff(tmp_path, "CDS 1 9 + 0 .")).genetic_codes == set()
    assert Transcripts.of(gff(tmp_path, "CDS 1 9 + 0 transl_table=4").blank()).genetic_codes == {4}
    assert Transcripts.of(genbank(tmp_path, "CDS 1..9 /transl_table=11")).genetic_codes == {11}


def test_genbank_has_partial_ends_isoforms_and_pseudogenes(tmp_path):
    raw = genbank(
        tmp_path,
        'CDS complement(join(1..4, 11..>20)) /codon_start=3 /locus_tag="a"',
        'CDS join(complement(31..36),complement(<21..25)) /locus_tag="a"',
        "CDS 41..49 /pseudo",
        'CDS <51..>59 /locus_tag="b"',
    )
    assert transcripts(raw) == [
        (-1, OPEN_5, [(10, 20, 2), (0, 4, 1)]),
        (-1, OPEN_3, [(30, 36, 0), (20, 25, 0)]),
        (1, BOTH, [(50, 59, 0)]),
    ]
    assert genes(raw) == [0, 0, 1]


def test_genbank_is_tagged_as_sequences_under_the_ids_of_ncbis_fasta(tmp_path):
    content = GENBANK.replace("FEATURES", "VERSION     NC_1.2  GI:3\nFEATURES").replace("1..9", "nonsense")
    raw = read_inputs(write_files(tmp_path, {"a.gbff": content}), Reading())
    assert (list(raw.ids), raw.formats, contents(raw)[1]) == (["NC_1.2", "c2"], ["fasta"], ("ACGT", []))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1..9", "join(1..9", r"line 4: the location 'join\(1..9' cannot be read"),
        ("1..9", "join(1..3,4..90", "line 4: the location"),
        ("1..9", "1..9x", "line 4: the location"),
        ("1..9", "9..1", "line 4: the location '9..1'"),
        ("1..9", "1..90", "line 4: a feature ends at 90, but 'c1' has 20 bases"),
        ("1..9", "1..9\n" + " " * 21 + "/codon_start=0", "line 4: /codon_start and /transl_table are '0'"),
        ("20 bp", "21 bp", "line 1: it declares 21 bases, but 'c1' has 20"),
        ("atgaaa", "atg?aaa", r"line 10: a sequence holds '\?'"),
        ("acgt\n//", "ac", "line 14: the record 'c2' does not end with //"),
        ("ORIGIN\n        1 acgt", "CONTIG      join(X1.1:1..4)", "line 14: the record 'c2' ends without ORIGIN"),
        ("c2 ", "c1 ", "line 12: the id 'c1' stands twice"),
        ("CDS ", "tRNA", "no feature of type 'CDS'. It has 'tRNA'"),
        ("LOCUS       c1", "LOKUS c1", "line 2: 'FEATURES.* is outside any record"),
        (GENBANK, "a,b", "no line that begins with LOCUS"),
    ],
)
def test_a_broken_genbank_file_is_refused(tmp_path, old, new, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {"a.gb": GENBANK.replace(old, new)})


def test_a_genbank_record_is_never_held_whole(tmp_path):
    paths = write_files(tmp_path, {"a.gb": "LOCUS c\nORIGIN\n" + f" 1 {'acgt' * 50}\n" * 100_000 + "//\n"})
    tracemalloc.start()
    raw = read_inputs(paths, Reading())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert raw.positions == 20_000_000 > 2 * peak


def test_spans_that_name_their_gene_are_transcripts_and_the_others_are_one_each(tmp_path):
    spans = [Span(0, 4, "CDS-", gene=7), Span(30, 39, "CDS+"), Span(10, 15, "CDS-", gene=7), Span(50, 60, "tRNA+")]
    expected = [(-1, 0, [(10, 15, 0), (0, 4, 1)]), (1, 0, [(30, 39, 0)])]
    assert transcripts(read_labelled(Document(BASES, spans), Reading())) == expected
    objects = [{"start": span.start, "end": span.end, "label": span.label, "gene": span.gene} for span in spans]
    for text in (BASES, "C" * 2 * json_stream.LIMIT):
        assert transcripts(read_files(tmp_path, {"a.jsonl": json.dumps({"text": text, "spans": objects})})) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "CDS-"}, "the gene 1 has spans on both strands"),
        ({"start": 3}, "the spans of the gene 1 overlap"),
        ({"gene": [1]}, r"span 20-29 has the gene \[1\]"),
        ({"partial": True}, "span 20-29 has the gene 1 and partial True"),
        ({"start": "x"}, "span 'x'-29 has an offset"),
    ],
)
def test_spans_that_make_no_gene_are_refused(tmp_path, change, message):
    first = {"start": 0, "end": 9, "label": "CDS+", "gene": 1}
    record = {"text": BASES, "spans": [first, first | {"start": 20, "end": 29} | change]}
    with pytest.raises(LongRNNError, match=f"line 1: {message}"):
        read_files(tmp_path, {"a.jsonl": json.dumps(record)})
