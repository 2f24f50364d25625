import re
import tracemalloc

import pytest

from longrnn import LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.genomes.formats import fasta
from tests.genomes.samples import BED, FASTA, GENBANK, GFF
from tests.support import contents, read_files, write_files

GENES = [Span(0, 9, "CDS+"), Span(11, 20, "CDS-")]


def cds(*features):
    return "".join(f"c1\t.\tCDS\t{a}\t{b}\t.\t{strand}\t{phase}\t{id}\n" for a, b, strand, phase, id in features)


def rows(folder, name, content, **reading):
    raw = read_files(folder, {"a.fa": FASTA, name: content}, **reading)
    return [(start, end, raw.labels[label], phase) for start, end, label, phase in raw.levels[0].read().tolist()]


def test_files_pair_in_order_and_ids_may_repeat_across_them(tmp_path):
    files = {"a.fa": FASTA, "b.fa": ">c1\nAAAA", "a.gff3": GFF, "b.bed": "c1 1 3"}
    first, second, third = contents(read_files(tmp_path, files, unannotated_as_negative=True))
    assert [first, second, third] == [("ATGAAATAACCTTATTTCAT", GENES), ("ACGT", []), ("AAAA", [Span(1, 3, "feature")])]


def test_gff3_with_its_own_sequences_and_bed_give_the_same_data(tmp_path):
    clean = read_files(tmp_path, {"a.fa": FASTA, "a.gff3": GFF}).identity()
    assert read_files(tmp_path, {"a.gff3": f"{GFF}##FASTA\n{FASTA}"}).identity() == clean
    assert read_files(tmp_path, {"a.fa": FASTA, "a.gff3": GFF + FASTA}).identity() == clean
    assert read_files(tmp_path, {"a.fa": FASTA, "a.bed": BED}, gff_type="CDS").identity() == clean


def test_bed_names_are_labels_only_on_request_and_blocks_are_spans(tmp_path):
    line = "c1\t2\t20\tCD4\t0\t-\t4\t19\t0\t2\t5,4,\t0,14,\n"
    assert rows(tmp_path, "a.bed", line, gff_type="feature") == [(2, 7, "feature-", 0), (16, 20, "feature-", 0)]
    assert rows(tmp_path, "a.bed", line, bed_names=True)[0] == (2, 7, "CD4-", 0)
    assert rows(tmp_path, "a.bed", line.replace("19", "20"), gff_type="CDS") == [(4, 7, "CDS-", 2), (16, 20, "CDS-", 0)]


@pytest.mark.parametrize(
    ("content", "label"),
    [
        ("c1\t3\t15\tpeak\t0.5\t12.5\tx\n", "feature"),
        ("c1\t3\t15\tm\t10\t+\t3\t15\t255,0,0\t10\t80.00\t8\t2\t0\n", "feature+"),
        ("c1\t3\t15\tm\t1\t+\t3\t15\t255,0,0\t1\t100\t1\n", "feature+"),
        ("c1\t3\t15\nc1\t20\t20\n", "feature"),
    ],
)
def test_bed_may_have_columns_of_its_own_and_features_without_a_base(tmp_path, content, label):
    assert rows(tmp_path, "a.bed", content) == [(3, 15, label, 0)]


def test_the_features_of_other_sequences_are_counted_and_left_out(tmp_path, caplog):
    more = GFF + cds((1, 9, "+", 0, "."), (11, 19, "+", 0, ".")).replace("c1", "c9")
    assert rows(tmp_path, "a.gff3", more) == rows(tmp_path, "a.gff3", GFF)
    assert re.search("on 1 sequence that .*a.fa lacks: 2. The first is on 'c9'", caplog.text)


def test_what_lies_outside_the_declared_regions_is_unlabelled(tmp_path, caplog):
    regions = "##sequence-region c1 3 12\n##sequence-region c1 15 18\n##sequence-region c2 1 3\n"
    files = {"a.fa": FASTA, "a.gff3": regions + cds((4, 12, "+", 0, "."))}
    assert read_files(tmp_path, files).unlabelled_ranges.read().tolist() == [[0, 2], [12, 14], [18, 20], [23, 24]]
    assert "count as unlabelled: 7" in caplog.text


def test_the_parts_of_a_split_feature_continue_its_reading_frame(tmp_path):
    parts = cds((7, 11, "+", ".", "Parent=t"), (1, 4, "+", ".", "Parent=t"), (13, 20, "-", 2, "ID=u"))
    assert rows(tmp_path, "a.gff3", parts) == [(0, 4, "CDS+", 0), (6, 11, "CDS+", 2), (12, 20, "CDS-", 2)]


def test_phases_that_count_from_one_are_counted_from_zero(tmp_path):
    genes = cds(*((start, start + 2, "+", 1, f"ID={start}") for start in (1, 10, 13)), (16, 19, "+", 2, "ID=cut"))
    assert [row[3] for row in rows(tmp_path, "a.gff3", genes)] == [0, 0, 0, 1]


def test_a_feature_may_cross_the_origin_of_a_circular_sequence(tmp_path):
    content = "c1\t.\tregion\t1\t20\t.\t+\t.\tIs_circular=true\n" + cds((17, 25, "+", 0, "."))
    assert rows(tmp_path, "a.gff3", content) == [(0, 5, "CDS+", 2), (16, 20, "CDS+", 0)]


def test_overlaps_merge_or_are_trimmed_in_frame_and_are_counted(tmp_path):
    genes = cds(
        (1, 6, "-", 0, "."), (6, 14, "+", 0, "."), (6, 14, "+", 0, "."), (8, 10, "+", 0, "."), (13, 18, "+", 0, ".")
    )
    assert rows(tmp_path, "a.gff3", genes) == [(0, 5, "CDS-", 2), (5, 14, "CDS+", 0), (14, 18, "CDS+", 1)]
    note = read_files(tmp_path, {"a.fa": FASTA, "a.gff3": genes}).overlap_note
    assert "1 merged, 2 trimmed to what a longer one leaves, 1 dropped" in note
    assert rows(tmp_path, "a.gff3", genes, overlaps="longest") == [(5, 14, "CDS+", 0)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.fa": FASTA}, "a.fa has no annotations"),
        ({"a.gff3": GFF}, "a.gff3 has no sequences"),
        ({"a.fa": FASTA, "a.bed": "c1\t0\t9\nc2\t0\t5\n"}, "a.bed, line 2: a feature ends at 5, but 'c2' has 4 bases"),
        ({"a.fa": FASTA, "a.bed": "chr1\t0\t9\n"}, "a.bed, line 1: the sequence 'chr1' is not in .*'c1', 'c2'"),
        ({"a.fa": FASTA.replace("CAT", "CA"), "a.gff3": GFF}, "line 2: it declares 20 bases, but 'c1' has 19"),
        ({"a.fa": FASTA, "a.gff3": GFF.replace("1 20", "1 15")}, "line 5: the feature reaches into 16-20 of 'c1'"),
        ({"a.fa": FASTA, "a.bed": "c2\t0\t3\nChrC1\t0\t9\n"}, "line 2: .*'ChrC1' .* If it is 'c1', .* chr prefix"),
        ({"a.fa": FASTA, "a.bed": "c1\t9\t3\n"}, "line 1: the feature is 9-3"),
        ({"a.fa": FASTA, "a.bed": "c1\t0\t9\ta\t0\t-1\n"}, "line 1: the strand, in column 6, is '-1'"),
        ({"a.fa": FASTA, "a.bed": "c1 0 9 a 0 + 0 9 0 2 3, 0,\n"}, "line 1: the 2 blocks do not fit"),
        ({"a.fa": FASTA, "a.bed": "c1 0 9 a 0 + 0 0 0 1 9 0"}, "no feature of type 'CDS'. It has 'feature'"),
        ({"a.fa": FASTA, "a.bed": "c1 0 1.000"}, "line 1: the end is '1.000'. It must be a whole number"),
        ({"a.fa": FASTA, "a.bed": "c1 0 1.25e+01"}, "line 1: the end is '1.25e.01'"),
        ({"a.fa": FASTA * 2, "a.gff3": GFF}, "line 6: the id 'c1' stands twice"),
        ({"a.fa": FASTA, "a.gff3": cds((0, 3, "+", 0, "."))}, "line 1: the feature is 0-3. GFF3 counts from 1"),
        ({"a.fa": FASTA, "a.gff3": GFF.replace("CDS", "exon")}, "no feature of type 'CDS'. It has 'exon', 'gene'"),
        ({"a.fa": ">c1\nAC\nGT>c2\nAA", "a.bed": "#"}, "a.fa, line 3: a sequence holds '>'"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(tmp_path, files, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, files)


def test_a_record_on_one_line_is_never_held_whole(tmp_path):
    paths = write_files(tmp_path, {"a.fa": ">c\n" + "ACGT" * 5_000_000})
    tracemalloc.start()
    raw = read_inputs(paths, Reading())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert raw.positions == 20_000_000 > 3 * peak


@pytest.mark.parametrize("files", [{"a.fa": FASTA, "a.gff3": GFF}, {"a.gb": GENBANK}], ids=["GFF3", "GenBank"])
def test_a_type_that_no_file_has_is_refused_in_training_but_not_in_scoring(tmp_path, files):
    with pytest.raises(LongRNNError, match="names 'tRAN', and the data has no such feature"):
        read_files(tmp_path, files, gff_type=["cds", "tRAN"])
    assert read_labelled(write_files(tmp_path, files), Reading.of(gff_type=["CDS", "tRNA"]), "genes").spans == 2


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100])
def test_fasta_is_the_same_in_any_chunks(size):
    def parts(text):
        return list(fasta.read((text[at : at + size] for at in range(0, len(text), size)), "a"))

    text = "; old\r\n\r\n >a b>c\r\nAC gt\r\n;more\r\n\tNN\r\n>empty\n>c;\nA\n>last"
    shown = "".join(part if isinstance(part, str) else f"({part.id}@{part.place})" for part in parts(text))
    assert shown == "ACgtNN(a@a, line 3)(empty@a, line 7)A(c;@a, line 8)(last@a, line 10)"
    with pytest.raises(LongRNNError, match="a, line 6: a sequence holds '>'"):
        parts(text.replace("NN", "NN >"))
