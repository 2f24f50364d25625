"""NCBI's genetic codes, without 27, 28 and 31, in which a codon is a stop or not by its context."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from longrnn.errors import LongRNNError, quote

STOP = "*"
UNKNOWN = "X"

_CODONS = map("".join, itertools.product("TCAG", repeat=3))
_STANDARD = dict(zip(_CODONS, "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG", strict=True))
_COMPLEMENTS = str.maketrans("ACGTURYKMBVDHacgturykmbvdh", "TGCAAYRMKVBHDtgcaayrmkvbhd")


@dataclass(frozen=True)
class GeneticCode:
    """One of NCBI's translation tables. Its codons are DNA, in capitals."""

    number: int
    name: str
    starts: frozenset[str]
    stops: frozenset[str]
    amino_acids: Mapping[str, str] = field(repr=False, compare=False)

    def translate(self, bases: str) -> str:
        """Translate the whole codons of DNA or RNA in either case. A stop is *, and an ambiguous codon is X."""
        bases = as_dna(bases)
        return "".join(self.amino_acids.get(bases[at : at + 3], UNKNOWN) for at in range(0, len(bases) - 2, 3))


def as_dna(bases: str) -> str:
    """Spell bases as the codes do: in capitals, with T for U."""
    return bases.upper().replace("U", "T")


def reverse_complement(bases: str) -> str:
    """Give the other strand as DNA, from its 5' end."""
    return bases.translate(_COMPLEMENTS)[::-1]


def _code(number: int, name: str, starts: str, **changes: str) -> GeneticCode:
    amino_acids = _STANDARD | changes
    stops = frozenset(codon for codon, amino_acid in amino_acids.items() if amino_acid == STOP)
    return GeneticCode(number, name, frozenset(starts.split()), stops, amino_acids)


_ALL = (
    _code(1, "standard", "ATG CTG TTG"),
    _code(2, "vertebrate mitochondrial", "ATG ATA ATC ATT GTG", AGA=STOP, AGG=STOP, ATA="M", TGA="W"),
    _code(3, "yeast mitochondrial", "ATG ATA GTG", ATA="M", CTA="T", CTC="T", CTG="T", CTT="T", TGA="W"),
    _code(4, "mould mitochondrial and Mycoplasma", "ATG ATA ATC ATT CTG GTG TTA TTG", TGA="W"),
    _code(5, "invertebrate mitochondrial", "ATG ATA ATC ATT GTG TTG", AGA="S", AGG="S", ATA="M", TGA="W"),
    _code(6, "ciliate nuclear", "ATG", TAA="Q", TAG="Q"),
    _code(9, "echinoderm mitochondrial", "ATG GTG", AAA="N", AGA="S", AGG="S", TGA="W"),
    _code(10, "euplotid nuclear", "ATG", TGA="C"),
    _code(11, "bacterial, archaeal and plastid", "ATG ATA ATC ATT CTG GTG TTG"),
    _code(12, "alternative yeast nuclear", "ATG CTG", CTG="S"),
    _code(13, "ascidian mitochondrial", "ATG ATA GTG TTG", AGA="G", AGG="G", ATA="M", TGA="W"),
    _code(14, "alternative flatworm mitochondrial", "ATG", AAA="N", AGA="S", AGG="S", TAA="Y", TGA="W"),
    _code(15, "Blepharisma nuclear", "ATG", TAG="Q"),
    _code(16, "chlorophycean mitochondrial", "ATG", TAG="L"),
    _code(21, "trematode mitochondrial", "ATG GTG", AAA="N", AGA="S", AGG="S", ATA="M", TGA="W"),
    _code(22, "Scenedesmus obliquus mitochondrial", "ATG", TAG="L", TCA=STOP),
    _code(23, "Thraustochytrium mitochondrial", "ATG ATT GTG", TTA=STOP),
    _code(24, "Rhabdopleuridae mitochondrial", "ATG CTG GTG TTG", AGA="S", AGG="K", TGA="W"),
    _code(25, "candidate division SR1 and Gracilibacteria", "ATG GTG TTG", TGA="G"),
    _code(26, "Pachysolen tannophilus nuclear", "ATG CTG", CTG="A"),
    _code(29, "Mesodinium nuclear", "ATG", TAA="Y", TAG="Y"),
    _code(30, "peritrich nuclear", "ATG", TAA="E", TAG="E"),
    _code(32, "Balanophoraceae plastid", "ATG ATA ATC ATT CTG GTG TTG", TAG="W"),
    _code(33, "Cephalodiscidae mitochondrial", "ATG CTG GTG TTG", AGA="S", AGG="K", TAA="Y", TGA="W"),
)

GENETIC_CODES: dict[int, GeneticCode] = {code.number: code for code in _ALL}


def genetic_code(number: int) -> GeneticCode:
    """Look up a code by NCBI's number."""
    if number not in GENETIC_CODES:
        why = "whose stop codons depend on their context" if number in (27, 28, 31) else "which is no table of NCBI's"
        raise LongRNNError(
            f"--genetic-code is {quote(number)}, {why}. Use one of {', '.join(map(str, GENETIC_CODES))}: "
            "1 is the standard code, and 11 that of bacteria."
        )
    return GENETIC_CODES[number]
