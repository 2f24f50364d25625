"""NCBI's genetic codes, and the two strands of DNA."""

import functools
from typing import NamedTuple

from longrnn.errors import LongRNNError, quote

_COMPLEMENTS = str.maketrans("ACGTURYKMBVDHacgturykmbvdh", "TGCAAYRMKVBHDtgcaayrmkvbhd")


class GeneticCode(NamedTuple):
    """One of NCBI's translation tables. Its codons are DNA, in capitals."""

    starts: frozenset[str]
    stops: frozenset[str]
    amino_acids: dict[str, str]
    """The letter of each codon, which is * for a stop."""


@functools.cache
def genetic_codes() -> dict[int, GeneticCode]:
    """Give the codes by their numbers, without those in which a codon is a stop or not by its context."""
    from Bio.Data.CodonTable import unambiguous_dna_by_id

    codes = {}
    for number, table in unambiguous_dna_by_id.items():
        if table.forward_table.keys().isdisjoint(table.stop_codons):
            amino_acids = table.forward_table | dict.fromkeys(table.stop_codons, "*")
            codes[number] = GeneticCode(frozenset(table.start_codons), frozenset(table.stop_codons), amino_acids)
    return codes


def genetic_code(number: int) -> GeneticCode:
    """Look up a code by NCBI's number."""
    if number not in genetic_codes():
        raise LongRNNError(
            f"--genetic-code is {quote(number)}, which is no table of NCBI's with fixed stop codons. Use one of "
            f"{', '.join(map(str, genetic_codes()))}: 1 is the standard code, and 11 that of bacteria."
        )
    return genetic_codes()[number]


def reverse_complement(bases: str) -> str:
    """Give the other strand as DNA, from its 5' end."""
    return bases.translate(_COMPLEMENTS)[::-1]


def on_strand(bases: str, strand: int) -> str:
    """Read DNA or RNA along one strand, spelt as the codes are: in capitals, with T for U."""
    return (bases if strand > 0 else reverse_complement(bases)).upper().replace("U", "T")
