"""Finding genes as a task: how it is recognised, its defaults and its data."""

import dataclasses
import logging
import weakref

import numpy as np

from longrnn.config import Batches, Config, unused_settings
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders import with_side_scales
from longrnn.data.holdout import split
from longrnn.data.raw.corpus import RawCorpus, extents
from longrnn.data.raw.excerpt import excerpt_of
from longrnn.data.read import read_labelled
from longrnn.data.summary import compare, count
from longrnn.data.warnings import TRAINING
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources
from longrnn.genomes import WING
from longrnn.genomes.codes import genetic_code
from longrnn.genomes.exons import Transcripts, digest_of, exons_of
from longrnn.genomes.features import Genes
from longrnn.genomes.finder.encoder import Bases, masked_share
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.strands import strands_of
from longrnn.genomes.finder.targets import encode_labelled
from longrnn.genomes.finder.transcripts import Survey, survey, with_lengths
from longrnn.genomes.settings import GenomeData
from longrnn.settings import Values, flag
from longrnn.storage.model_folder import Stored
from longrnn.system.team import Team
from longrnn.tasks.base import RawData, Task
from longrnn.tasks.choice import Clues
from longrnn.tasks.tag.task import require_plain_loss

_LEAST_VALID = 0.5
"""With a smaller share of valid transcripts, the features are learned as plain spans."""
_BPTT = 2700
_LR_FOR_INTRONS = 0.004
_LONG_STRETCH = 4 * _BPTT
_MANY_EXONS = 30_000
_FOR_MANY_EXONS = {"layers": 2, "hidden_size": 64, "embed_size": 48, "dropout": 0.05, "lr": 0.006}
"""This larger network is then slow to overfit, and catches up with the small one within minutes."""

_surveys = weakref.WeakKeyDictionary[RawCorpus, dict[int | None, Survey]]()

log = logging.getLogger(__name__)


class GeneFinding(Task[RawCorpus]):
    """Whole protein-coding genes on both strands of DNA."""

    def defaults(self, config: Config, given: Values, data: RawCorpus | None) -> Values:
        """Choose a network with a stride of three codons, and the size and the genetic code that fit the data."""
        shape = {"crf": True, "stride": 9, "hidden_size": 48, "embed_size": 32, "dropout": 0.1}
        settings = shape | {"batch_size": 8, "metric": "exon_f1"}
        if not given.get("batch_tokens"):
            settings["bptt"] = _BPTT
        if data is not None and len(exons_of(data)):
            scheme = _survey(data, config).scheme
            settings["genetic_code"] = scheme.genetic_code
            if len(exons_of(data)) > _MANY_EXONS:
                settings |= _FOR_MANY_EXONS
            if scheme.spliced:
                settings["lr"] = _LR_FOR_INTRONS
                batches = Config.of(settings | dict(given)).batches
                if "forget_bias" not in given and _trains_on_long_stretches(data, batches):
                    settings["time_scale"] = _BPTT
        return settings

    def check(self, config: Config) -> None:
        """Refuse a loss by position, and a genetic code that does not exist."""
        if not config.model.crf:
            raise LongRNNError("--task genes needs its CRF. Drop --no-crf, or learn plain spans with --task tag.")
        require_plain_loss(config)
        if number := GenomeData.within(config.data).genetic_code:
            genetic_code(number)

    def inherited(self, base: Stored) -> Values:
        """Read soft-masking if the earlier model does."""
        assert isinstance(base.encoder, Bases)
        return {"keep_case": base.encoder.masked_share is not None}

    def read(self, data: Sources, config: Config, train: RawCorpus | None = None) -> RawCorpus:
        """Read the annotated sequences."""
        return read_labelled(data, config.reading, Genes.scheme.name)

    def identity(self, raw: RawData[RawCorpus]) -> dict[str, Values | None]:
        """Know the data by its transcripts too."""
        parts = {"training genes": raw.train, "validation genes": raw.valid}
        return super().identity(raw) | {
            name: {"sha256": digest_of(part)} if part else None for name, part in parts.items()
        }

    def excerpt(self, data: RawCorpus) -> str | None:
        """Show the bases around the first exon."""
        return excerpt_of(data)

    def prepare(
        self, raw: RawData[RawCorpus], config: Config, base: Base | None, team: Team
    ) -> Dataset[Bases, GeneScheme]:
        """Hold out a part, and encode both strands with the classes of their genes."""
        data = raw.train
        require_transcripts(data)
        data.require_side_rows(config.data.unit)
        train = data
        valid = raw.valid
        warnings = []
        if valid is None:
            train, valid = split(data, config.data.valid_fraction, config.split_seed)
        if valid is None or not len(exons_of(valid)):
            if valid is not None or config.data.valid_fraction != 0:
                warnings.append("Validation would hold no gene, so there is none, and the last model is kept.")
            valid = None
        scheme = _scheme(_survey(data, config), base)
        encoder = Bases(masked_share(train) if GenomeData.within(config.data).keep_case else None)
        encoder = with_side_scales(encoder, train, config, base.encoder if base else None)
        if base and base.is_final:
            encoder = base.encoder
            scheme = base.scheme
        else:
            scheme = with_lengths(scheme, strands_of(train, Bases()))
        corpus, untaught = encode_labelled(train, encoder, scheme)
        if untaught:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in untaught.most_common())
            warnings.append(
                f"{TRAINING}Genes that the model could never predict, which are left unlabelled: {reasons}."
            )
        counts = {"given": count(data), "train": count(train)}
        held = None
        if valid:
            counts["valid"] = count(valid)
            held, _ = encode_labelled(valid, encoder, scheme)
            warnings += compare(train, valid) if raw.valid else ()
        return Dataset(encoder, np.zeros(0), scheme, corpus, held, counts, warnings)


def _trains_on_long_stretches(data: RawCorpus, batches: Batches) -> bool:
    """Say whether training carries both directions' states far through most of the bases.

    Only then may units start out with long memories. Otherwise they could drift, in a chromosome, to states that
    training has never reached.
    """
    if isinstance(batches.bptt, int):
        assert batches.piece_length
        carried = batches.piece_length if batches.lookahead else min(batches.bptt, batches.piece_length)
        if carried < _LONG_STRETCH:
            return False
    in_long_sequences = sum(int(lengths[lengths >= _LONG_STRETCH].sum()) for _, lengths in extents(data.offsets))
    return 2 * in_long_sequences >= data.positions


def claims(clues: Clues) -> bool:
    """Take a run whose settings or earlier model are a gene finder's, or an annotation of valid CDS alone."""
    given, _, base, data, _ = clues
    if (
        given.get("genetic_code") is not None
        or given.get("metric") in list(WING.metrics)
        or (base and base.task == "genes")
    ):
        return True
    if base or not (isinstance(data, RawCorpus) and len(exons_of(data)) and set(data.labels) <= set(GeneScheme.labels)):
        return False
    config = Config.of(given)
    if setting := _for_a_tagger(config, given):
        log.info(f"With {setting}, each CDS is learned as a span by itself. Without, this would learn whole genes.")
        return False
    valid = _survey(data, config).valid_share
    if valid < _LEAST_VALID:
        log.warning(
            f"{TRAINING}Only {valid:.0%} of the transcripts are valid genes, so each CDS is learned as a span by "
            "itself. Check that the annotation is of this assembly, and that CDS include the stop codon."
        )
    return valid >= _LEAST_VALID


def _for_a_tagger(config: Config, given: Values) -> str | None:
    """Name a setting that only the tagging task has a use for, if the run has one."""
    settings = config.flat()
    usual = Config().flat()
    names = [name for name in unused_settings("genes") if settings[name] != usual[name]]
    names += ["overlaps"] * (config.reading.overlaps not in (None, "keep"))
    names += ["no_crf"] * (given.get("crf") is False)
    return "a loss of your own" if config.own.loss else next(map(flag, names), None)


def require_transcripts(raw: RawCorpus) -> None:
    """Refuse data that has no genes to learn or to score."""
    if not len(exons_of(raw)):
        raise LongRNNError(
            f"{raw.place} and on: there is no coding transcript. Give DNA with an annotation of CDS that have "
            "strands, in GFF3, GTF, BED12 or GenBank."
        )


def _survey(data: RawCorpus, config: Config) -> Survey:
    """Survey the data once for each code that is asked for."""
    code = GenomeData.within(config.data).genetic_code
    known = _surveys.setdefault(data, {})
    if code not in known:
        known[code] = survey(strands_of(data, Bases()), code, sorted(Transcripts.of(data).genetic_codes))
        known.setdefault(known[code].scheme.genetic_code, known[code])
    return known[code]


def _scheme(found: Survey, base: Base | None) -> GeneScheme:
    if not found.valid_share:
        raise LongRNNError(
            f"No transcript is a complete and valid gene under --genetic-code {found.scheme.genetic_code}. Check the "
            "code and the assembly, or learn the features as plain spans with --task tag."
        )
    if base and base.scheme.spliced != found.scheme.spliced:
        has = "introns" if base.scheme.spliced else "no introns"
        raise LongRNNError(f"The genes of the model of --init-from have {has}, unlike these. Train without it.")
    return dataclasses.replace(found.scheme, front=base.scheme.front) if base else found.scheme
