"""Stop codons from the sequence itself, for a GTF that has no line for them.

GTF leaves the stop codon out of the CDS, but the programs that write no stop_codon lines mostly keep it in.
"""

from longrnn.formats.genome.codes import GENETIC_CODES, as_dna, reverse_complement
from longrnn.formats.genome.transcripts import Exon, Transcript
from longrnn.formats.parts import OPEN_3
from longrnn.system.column import Column


def add_missing_stop(transcript: Transcript, bases: Column) -> bool:
    """Lengthen a transcript that ends just before a stop codon and not with one, and say whether it did."""
    exons = transcript.from_five_prime()
    last = exons[-1]
    start = last.end if transcript.strand > 0 else last.start - 3
    if transcript.partial & OPEN_3 or start < 0 or max(start + 3, *(exon.end for exon in exons)) > len(bases):
        return False

    def read(exon: Exon) -> str:
        letters = as_dna(bases.read(exon.start, exon.end).tobytes().decode())
        return letters if transcript.strand > 0 else reverse_complement(letters)

    stops = GENETIC_CODES.get(transcript.genetic_code or 1, GENETIC_CODES[1]).stops
    stop = Exon(start, start + 3)
    if read(stop) not in stops or "".join(map(read, exons[-3:]))[-3:] in stops:
        return False
    transcript.add_stop(stop)
    return True
