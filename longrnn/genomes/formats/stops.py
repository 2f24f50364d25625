"""Stop codons from the sequence itself.

GTF leaves the stop codon out of the CDS, and the other formats keep it in. Programs break either rule, so only the
sequence can tell.
"""

from longrnn.files.parts import OPEN_3
from longrnn.genomes.codes import GENETIC_CODES, as_dna, reverse_complement
from longrnn.genomes.formats.transcripts import Exon, Transcript
from longrnn.system.column import Column


def add_missing_stop(transcript: Transcript, bases: Column, *, trusted: bool) -> bool:
    """Lengthen a transcript that has a stop codon next in its frame and none at its end. Say whether it did.

    Its phase counts only if it is `trusted`.
    """
    exons = transcript.from_five_prime()
    last = exons[-1]
    start = last.end if transcript.strand > 0 else last.start - 3
    phase = max(0, exons[0].phase) if trusted else 0
    is_whole_codons = (sum(exon.end - exon.start for exon in exons) - phase) % 3 == 0
    if not is_whole_codons or transcript.partial & OPEN_3:
        return False
    if start < 0 or max(start + 3, *(exon.end for exon in exons)) > len(bases):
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
