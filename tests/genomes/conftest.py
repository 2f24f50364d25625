import pytest

import longrnn
from longrnn.cli import main
from tests.genomes.support import SMALL, genbank, genome, without_stops, write_lines
from tests.support import flags


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A gene finder's run beside its data, which the command learned from GenBank whose CDS lack their stop codons."""
    folder = tmp_path_factory.mktemp("genes")
    (data,) = write_lines(folder, {"a.gb": genbank([without_stops(genome(150))])})
    assert (
        main(["train", str(data), "--out", str(folder / "run"), *flags(SMALL | {"steps": 200, "eval_every": 200})]) == 0
    )
    return folder / "run"


@pytest.fixture(scope="session")
def finder(run):
    return longrnn.load(run)
