"""Adapting a gene finder to a genome that has no annotation, from its own predictions there.

Each round makes a new copy of the first model from the genes found so far. The built-in network for genes without
introns only has its tables counted again, which is faster than training it and as good. Any other is trained on.
"""

import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import longrnn
from longrnn.config import Reading
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_labelled
from longrnn.data.warnings import unwarned
from longrnn.document import Document
from longrnn.files.in_memory import as_files
from longrnn.genomes.features import Genes
from longrnn.genomes.finder.counts import Counts
from longrnn.genomes.finder.encoder import Bases
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.targets import encode_labelled
from longrnn.model import LoadOptions, load_model
from longrnn.runtime.structure import Params
from longrnn.storage import model_folder
from longrnn.system.stages import stage

_ROUNDS_OF_COUNTING = 3
_ROUNDS_OF_TRAINING = 4
_TRAINING: dict[str, Any] = {"steps": 100, "lr": 0.003, "dropout": 0.1}
_BONUS = 1.5
"""Generous, since a gene that is missed would count as no gene."""
_LATER_SPLICED_BONUS = 0.5
"""For genes with introns after the first round. Splice sites get a bonus too, so false exons would multiply."""
_MOST_BASES = 12_000_000
"""A bacterium's whole genome, and more than the updates of a round read."""
_LONGEST_PIECE = 1_000_000
_FEWEST_GENES = 50

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Adaptation:
    """The model that is adapted, as it was loaded."""

    path: Path
    options: LoadOptions
    stored: model_folder.Stored
    params: Params

    def run(self, raw: RawCorpus, folder: Path) -> Path:
        """Adapt to some sequences, under `folder`, and give the folder of the adapted model.

        Where it finds too few genes to learn from, that is the first model's.
        """
        scheme = cast(GeneScheme, self.stored.scheme)
        only_counts = scheme.front == "pooled" and not (scheme.spliced or self.stored.network)
        learn, rounds = (self._counted, _ROUNDS_OF_COUNTING) if only_counts else (self._trained, _ROUNDS_OF_TRAINING)
        pieces = list(_pieces(raw))
        latest = self.path
        for number in range(1, rounds + 1):
            stage(f"adapting, round {number} of {rounds}")
            bonus = _LATER_SPLICED_BONUS if scheme.spliced and number > 1 else _BONUS
            inference = self.options.inference.replace(site_bonus=bonus, adapt=False, circular=False)
            model = load_model(latest, self.options._replace(inference=inference))
            documents = list(map(Document, pieces, model.tag_many(pieces)))
            del model
            genes = sum(len({span.gene for span in document.spans or ()}) for document in documents)
            if genes < _FEWEST_GENES:
                outcome = "was not adapted" if number == 1 else f"was adapted in only {number - 1} of {rounds} rounds"
                log.warning(f"The model {outcome}, since it finds {genes} genes, and that takes {_FEWEST_GENES}.")
                return latest
            with unwarned():
                latest = learn(documents, folder / str(number))
        return latest

    def _counted(self, documents: list[Document], folder: Path) -> Path:
        scheme = cast(GeneScheme, self.stored.scheme)
        with as_files(documents) as sources:
            corpus, _ = encode_labelled(read_labelled(sources, Reading(), Genes.scheme.name), Bases(), scheme)
        tensors = model_folder.to_tensors(Counts.of(corpus, scheme).for_new_species(self.params))
        model_folder.save(folder, dataclasses.replace(self.stored, tensors=tensors, training={}))
        return folder

    def _trained(self, documents: list[Document], folder: Path) -> Path:
        machine = self.options.machine
        return longrnn.train(
            documents,
            folder,
            init_from=self.path,
            genetic_code=cast(GeneScheme, self.stored.scheme).genetic_code,
            valid_fraction=0,
            network=self.options.network,
            memory=machine.memory,
            kernel=machine.kernel,
            devices=machine.devices,
            quiet=True,
            **_TRAINING,
        ).path


def _pieces(raw: RawCorpus) -> Iterator[str]:
    """Cut the sequences into pieces, and take them evenly from all over a large genome."""
    share = min(1, _MOST_BASES / max(1, raw.positions))
    taken = 0
    for start, stop in raw.document_ranges():
        for first in range(start, stop, _LONGEST_PIECE):
            if taken <= share * first:
                last = min(first + _LONGEST_PIECE, stop)
                taken += last - first
                yield "".join(raw.read(first, last))
