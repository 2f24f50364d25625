"""What nobody annotated is left out, unless a flag takes it to hold nothing."""

import pytest

from longrnn import LongRNNError
from tests.genomes.samples import BED, FASTA, GENBANK, GFF, GTF
from tests.support import read_files

ONE_OF_TWO = {
    "GFF3": {"a.fa": FASTA, "a.gff3": GFF},
    "GFF3 with sequences": {"a.gff3": f"{GFF}##FASTA\n{FASTA}"},
    "GTF": {"a.fa": FASTA, "a.gtf": GTF},
    "BED": {"a.fa": FASTA, "a.bed": BED},
    "GenBank": {"a.gb": GENBANK.replace("ORIGIN\n        1 acgt", "FEATURES\n     source  1..4\nORIGIN\n 1 acgt")},
}
BOTH = {
    "a region": {"a.fa": FASTA, "a.gff3": GFF + "##sequence-region c2 1 4\n"},
    "another type": {"a.fa": FASTA, "a.gff3": GFF + "c2\t.\ttRNA\t1\t4\t.\t+\t.\tID=r\n"},
    "GenBank": {"a.gb": GENBANK.replace("ORIGIN\n        1 acgt", "FEATURES\n     tRNA    1..4\nORIGIN\n 1 acgt")},
}


@pytest.mark.parametrize("files", ONE_OF_TWO.values(), ids=ONE_OF_TWO)
def test_it_is_left_out_and_counted_unless_the_flag_keeps_it(tmp_path, caplog, files):
    kept = read_files(tmp_path, files, unannotated_as_negative=True)
    assert (kept.documents, kept.unlabelled) == (2, 0)
    assert "left out" not in caplog.text
    raw = read_files(tmp_path, files)
    assert (raw.documents, raw.unlabelled, raw.spans) == (1, 1, kept.spans)
    assert "without any annotation left out: 1." in caplog.text
    assert "as-negative" in caplog.text.replace("_", "-")


@pytest.mark.parametrize("files", BOTH.values(), ids=BOTH)
def test_a_file_that_says_that_nothing_is_there_needs_no_flag(tmp_path, files):
    assert read_files(tmp_path, files).documents == 2


def test_data_without_any_annotation_is_refused_with_the_flag(tmp_path):
    with pytest.raises(LongRNNError, match=r"no document has an annotation.*unannotated.as.negative"):
        read_files(tmp_path, {"a.fa": FASTA, "a.bed": "# no peaks\n"})
