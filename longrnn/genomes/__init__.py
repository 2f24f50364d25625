"""The wing for genomes: FASTA with GFF3, GTF, BED or GenBank; features with strands; the gene finder."""

from longrnn.builtin import TABLE_SETTINGS
from longrnn.genomes.labels import FEATURES
from longrnn.genomes.settings import GeneFinderUse, GenomeData, GenomeReading
from longrnn.wing import FileFormat, Metric, TaskEntry, Wing, Writer

_PAIRED = FileFormat("", read="longrnn.genomes.formats.intake:read", scheme=FEATURES, family="fasta")

FASTA = _PAIRED._replace(name="fasta", suffixes=".fa .fna .fasta .fas .ffn .faa .fsa", results_as="gff3", caseless=True)
"""The format that sequences count as, whichever file they are in."""
THREE_LINE = _PAIRED._replace(
    name="three-line", suffixes=".3line", read="longrnn.genomes.formats.three_line:read", scheme="rows", caseless=True
)
GFF3 = _PAIRED._replace(name="gff3", suffixes=".gff .gff3")
GTF = _PAIRED._replace(name="gtf", suffixes=".gtf")
BED = _PAIRED._replace(name="bed", suffixes=".bed .bed6 .bed12 .narrowpeak")
GENBANK = FASTA._replace(
    name="genbank", suffixes=".gb .gbk .gbff .genbank", read="longrnn.genomes.formats.genbank:read"
)

WING = Wing(
    formats=(FASTA, THREE_LINE, GFF3, GTF, BED, GENBANK),
    recognise="longrnn.genomes.formats.recognition:recognise",
    unsupported={".embl": "GenBank, or FASTA with GFF3", ".fq": "FASTA", ".fastq": "FASTA", ".2bit": "FASTA"},
    intake="longrnn.genomes.formats.intake:GenomeIntake",
    side_features=dict.fromkeys(
        (".bedgraph", ".bg", ".bdg", ".bw", ".bigwig"), "longrnn.genomes.formats.coverage:Coverage"
    ),
    writers=(
        Writer("gff3", GFF3.suffixes, "longrnn.genomes.formats.gff:write", "intervals", known_by="id"),
        Writer("bed", BED.suffixes, "longrnn.genomes.formats.bed:write", "intervals", known_by="id"),
        Writer("gff3", GFF3.suffixes, "longrnn.genomes.formats.gff:write_genes", "genes", known_by="id"),
        Writer("gtf", GTF.suffixes, "longrnn.genomes.formats.gtf:write", "genes", known_by="id"),
        Writer("bed", BED.suffixes, "longrnn.genomes.formats.bed:write_genes", "genes", known_by="id"),
        Writer("faa", ".faa", "longrnn.genomes.formats.proteins:write", "genes", known_by="id"),
        Writer("html", ".html", "longrnn.genomes.pictures.page:write", "genes"),
    ),
    encoders=("longrnn.genomes.finder.encoder:Bases",),
    schemes={FEATURES: "longrnn.genomes.features:Genes"},
    outputs={"gene models": "longrnn.genomes.finder.scheme:GeneScheme"},
    tasks={
        "genes": TaskEntry(
            purpose="finds genes",
            noun="a gene finder",
            command="tag",
            task="longrnn.genomes.finder.task:GeneFinding",
            learner="longrnn.genomes.finder.train:GeneLearner",
            model="longrnn.genomes.finder.model:GeneFinder",
            metrics=("exon_f1", "gene_f1", "base_f1", "f1", "macro_f1", "accuracy", "loss"),
            unused=(
                *("unit", "vocab_size", "tie_embeddings", "target_columns", "far_targets", "vectors", "ngrams"),
                *("class_weights", "label_smoothing", *TABLE_SETTINGS),
            ),
            claims="longrnn.genomes.finder.task:claims",
        )
    },
    settings=(GenomeReading, GenomeData, GeneFinderUse),
    metrics={
        "base_f1": Metric("base F1"),
        "exon_f1": Metric("exon F1", repeats="f1"),
        "gene_f1": Metric("gene F1"),
    },
    pictures="longrnn.genomes.pictures.report:pictures",
    examples={
        "train": {"A genome with its genes": "longrnn train genome.fa.gz genes.gff3.gz --out runs/genes"},
        "tag": {"Find the genes in a genome": "longrnn tag runs/genes other.fa.gz --out other.gff3"},
        "eval": {"Score a gene finder": "longrnn eval runs/genes other.fa.gz other.gff3"},
    },
)
