"""Files that two wings could both take."""

import pytest

from longrnn.config import Reading
from longrnn.data.read import read_inputs
from tests.support import read_files, write_files
from tests.text.test_exports import HEADER, ROWS, table
from tests.text.test_word_formats import columns


@pytest.mark.parametrize(
    "line", ["{n}\t0.{n}\tRUN", "{word}\t0.{n}\t{pos}", "2024-01-0{n}\t{n}.5\t{ner}", "anna\t{n}\t{n}\t{pos}"]
)
def test_a_table_of_measurements_is_not_taken_for_words(tmp_path, line):
    content = columns(line).replace("\n\n", "\n")
    assert read_files(tmp_path, {"a.tsv": content}, label_column=-1).formats == ["csv"]


def test_a_model_of_numbers_still_reads_an_export_of_label_studio_as_a_table(tmp_path):
    paths = write_files(tmp_path, {"a.csv": table(HEADER, *ROWS[:4])})
    assert read_inputs(paths, Reading.of(feature_columns=("lead_time",))).features == ["lead_time"]
