"""The settings that only genomes have."""

from collections.abc import Sequence
from dataclasses import dataclass

from longrnn.errors import LongRNNError, quote
from longrnn.genomes.labels import FEATURES, type_and_strand
from longrnn.settings import Bounds, Values, WingSettings, setting


@dataclass(frozen=True)
class GenomeReading(WingSettings):
    """How the annotations of sequences are read."""

    group = "reading"

    gff_type: tuple[str, ...] | None = setting(None, tasks=("tag", "genes"), commands=("eval",))
    """The types of GFF3 feature to learn, by default CDS or those of the model. A single one is also the type of
    BED's features."""
    bed_names: bool = setting(False, tasks=("tag",), commands=("eval",))
    """Take the names of a BED file's features as their types."""

    def check_labels(self, labels: Sequence[str]) -> None:
        """Refuse a type of feature that was asked for and that no file has, as after a slip of the finger."""
        found = {type_and_strand(label)[0].casefold() for label in labels}
        if labels and (lacking := [kind for kind in self.gff_type or () if kind.casefold() not in found]):
            raise LongRNNError(
                f"--gff-type names {quote(lacking[0])}, and the data has no such feature. Its labels are "
                f"{quote(labels)}. Correct the type, or drop it."
            )

    @classmethod
    def for_model(cls, labels: Sequence[str], scheme: str, given: Values) -> Values:
        """Read the types of feature that the model knows."""
        return {"gff_type": [type_and_strand(label)[0] for label in labels] if scheme == FEATURES else labels}


@dataclass(frozen=True)
class GenomeData(WingSettings):
    """What is learned from sequences."""

    group = "data"

    keep_case: bool = setting(False, tasks=("tag", "regress", "genes"))
    """Tell small letters from capitals in FASTA, where they mark repeats."""
    reverse_complement: bool = setting(True, tasks=("tag",))
    """Train on both strands of DNA."""
    genetic_code: int | None = setting(None, bounds=Bounds(1), tasks=("genes",))
    """For genes, NCBI's number of the genetic code. By default it follows the training genes."""


@dataclass(frozen=True)
class GeneFinderUse(WingSettings):
    """How a trained gene finder is run."""

    group = "inference"

    genetic_code: int | None = setting(None, bounds=Bounds(1), tasks=("genes",), commands=("eval", "tag"))
    """For a gene finder: NCBI's number of the input's code, if that differs from training's."""
    adapt: bool = setting(False, tasks=("genes",), commands=("eval", "tag"))
    """For a gene finder and a new species: first let a copy of the model learn from its predictions for the input."""
    circular: bool = setting(False, tasks=("genes",), commands=("tag",))
    """For a gene finder: take every sequence to be circular, and not only those whose files say so."""
    site_bonus: float | None = setting(None, bounds=Bounds(-10, 10), tasks=("genes",), commands=("eval", "tag"))
    """For a gene finder: added to the score of each start, stop and splice site. Higher finds more genes, and more
    false ones. By default the model's own: 0.6 for genes with introns, and 1.25 without."""
