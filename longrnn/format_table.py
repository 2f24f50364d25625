"""The file formats that there are. A new one is a file in `formats/`, and a line here.

Readers and writers are named by reference and imported on first use, so that flags can list the formats at no cost.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

DEFAULT_SCHEME = "bioes"

Results = Literal["spans", "probabilities", "intervals", "words", "sentences", "rows", "genes"]
"""The forms that a tagger's results can take. A label scheme says which it gives, and a format which it holds.

spans: any spans, beside their content. probabilities: each class's, at every position. intervals: spans on one level,
by their document's id. words: a tag for each word. sentences: tokens within sentences. rows: a label for each row.
genes: coding exons that know their gene, by their document's id.
"""


class FileFormat(NamedTuple):
    """A file format: how it is named, read and written, and what it can hold."""

    name: str
    suffixes: str = ""
    """In lower case, with spaces between them."""
    read: str | None = None
    """A function `(File, Reading, *, labelled) -> Iterator[Part]`, as `module:name` within `longrnn.formats`."""
    write: str | None = None
    """A function `(Iterable[Tagged], OutputInfo) -> Iterator[str] | Iterator[bytes]`, named likewise."""
    text: Results | None = None
    """What it holds of the results for text."""
    numbers: Results | None = None
    """What it holds of the results for numbers."""
    scheme: str = DEFAULT_SCHEME
    """The label scheme that its labels call for."""
    read_as: str | None = None
    """The format whose reader tells the two apart by itself."""
    write_genes: str | None = None
    """A function like `write`, which takes its place for gene models."""
    results_as: str | None = None
    """The usual format for the results of such input, if that is another."""
    paired: bool = False
    """Whether sequences and their annotations may be in separate files, which are read together."""
    write_values: str | None = None
    """A function `(Predictions) -> Iterator[str] | Iterator[bytes]` for a regression's results, named as `write` is."""
    caseless: bool = False
    """Whether a small letter is the same symbol as its capital."""
    magic: bytes = b""
    """For a binary format, a pattern that matches how its files begin."""
    has_companions: bool = False
    """Whether the files of the same name beside one of this format are parts of it."""
    annotated: bool = False
    """Whether its own labels are intervals."""
    read_annotations: str | None = None
    """A function `(File) -> Iterable[Interval]`, if such a file can be one of `--labels`."""
    plot: str | None = None
    """A function like `write`, which takes its place for numbers, and is given the input's own labels too."""
    by_name: bool = False
    """Whether it tells recordings apart by their names, and not by their ids."""

    @property
    def has_words(self) -> bool:
        """Whether its text is words between blanks, which no span may cut."""
        return self.text == "words"

    def holds(self, *, numbers: bool) -> Results | None:
        """The form in which it holds the results for numbers, or for text."""
        return self.numbers if numbers else self.text

    def can_hold(self, results: Collection[Results], *, numbers: bool) -> bool:
        """Whether it holds any of these forms of the results for numbers, or for text."""
        return self.holds(numbers=numbers) in results or bool(self.write_genes and "genes" in results and not numbers)


_GENOME = FileFormat("", read="genome.genomes:read", scheme="genes", paired=True)
_SIGNAL = FileFormat("", scheme="rows", results_as="intervals")
_ALL = (
    FileFormat("jsonl", ".jsonl .ndjson .json", "span_json.jsonl:read", "span_json.jsonl:write", "spans", "spans"),
    FileFormat("text", read="plain_text:read"),
    FileFormat("brat", read="plain_text:read"),  # labels come from `brat.Corpus`, which pairs the files
    FileFormat("label-studio-csv", read="span_json.label_studio_csv:read"),
    FileFormat("pubtator", ".pubtator", "pubtator:read"),
    FileFormat("conllu", ".conllu", "conllu:read", "conllu:write", "sentences", scheme="tokens"),
    FileFormat("conll", ".conll .conll03 .iob .iob2 .bio .bioes .bmes", "conll:read", "conll:write", "words"),
    _GENOME._replace(name="fasta", suffixes=".fa .fna .fasta .fas .ffn .faa .fsa", results_as="gff3", caseless=True),
    _GENOME._replace(name="three-line", suffixes=".3line", scheme="rows", caseless=True),
    _GENOME._replace(
        name="gff3",
        suffixes=".gff .gff3",
        write="genome.gff:write",
        text="intervals",
        write_genes="genome.gff:write_genes",
    ),
    _GENOME._replace(name="gtf", suffixes=".gtf", write="genome.gtf:write", text="genes"),
    _GENOME._replace(
        name="bed",
        suffixes=".bed .bed6 .bed12 .narrowpeak",
        write="genome.bed:write",
        text="intervals",
        write_genes="genome.bed:write_genes",
    ),
    FileFormat(
        "genbank", ".gb .gbk .gbff .genbank", "genome.genbank:read", scheme="genes", results_as="gff3", caseless=True
    ),
    FileFormat("faa", ".faa", write="genome.proteins:write", text="genes"),
    FileFormat(
        "csv",
        ".csv",
        "table.delimited:read",
        "table.delimited:write",
        numbers="rows",
        scheme="rows",
        write_values="table.values:write_csv",
    ),
    FileFormat(
        "tsv",
        ".tsv",
        write="table.delimited:write_tabs",
        numbers="rows",
        read_as="csv",
        write_values="table.values:write_tsv",
    ),
    FileFormat(
        "html",
        ".html",
        write="html:write",
        text="spans",
        numbers="spans",
        write_genes="genome.gene_page:write",
        plot="recording.page:write",
    ),
    FileFormat(
        "npy",
        ".npy",
        "table.npy:read",
        "table.npy:write",
        "probabilities",
        "rows",
        scheme="rows",
        write_values="table.values:write_npy",
        magic=b"\x93NUMPY",
    ),
    _SIGNAL._replace(name="parquet", suffixes=".parquet", read="table.parquet:read", magic=b"PAR1\x15"),
    _SIGNAL._replace(
        name="wav", suffixes=".wav .flac", read="recording.wav:read", magic=b"RIFF....WAVE|fLaC[\x00\x80]"
    ),
    _SIGNAL._replace(
        name="edf",
        suffixes=".edf .bdf",
        read="recording.edf:read",
        magic=rb"(0 {7}|\xffBIOSEMI).{160}\d\d[-./:]\d\d[-./:]\d\d",
        annotated=True,
        read_annotations="recording.edf:read_annotations",
    ),
    _SIGNAL._replace(
        name="wfdb", suffixes=".hea", read="recording.physionet:read", has_companions=True, annotated=True
    ),
    FileFormat("intervals", write="recording.interval_tables:write", numbers="intervals", by_name=True),
    # `Document`s come from no file. They have spans, or a target for each position.
    FileFormat("documents"),
    FileFormat("targets", scheme="rows"),
)

FORMATS = {format.name: format for format in _ALL}
READABLE = tuple(format.name for format in _ALL if format.read or format.read_as)
"""The choices of `--format`, beside auto."""
WRITABLE = tuple(format.name for format in _ALL if format.write)
"""The choices of `--to`."""
_OF_NUMBERS = (each for each in _ALL if "rows" in (each.scheme, each.numbers))
RECORDING_SUFFIXES = {".txt", ".dat", *(suffix for each in _OF_NUMBERS for suffix in each.suffixes.split())}
"""Those that a recording's file may have. A table of text may have one that names no format."""
