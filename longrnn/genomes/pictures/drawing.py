"""The geometry of gene structures under a ruler, which the template `locus.html` draws."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from longrnn.files.markup import round_step
from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.genomes.exons import WRAPS
from longrnn.genomes.formats.models import open_sides

_RIGHT = 980
_TITLES = 50
"""The room for the tracks' titles."""
_MARGIN = 20
"""The room beside a gene for its arrow and its dots."""
_MOST_TICKS = 10
_LACKS = {0: "", OPEN_5: ", without its 5' end", OPEN_3: ", without its 3' end", OPEN_5 | OPEN_3: ", without its ends"}


class Gene(NamedTuple):
    """A gene to draw."""

    strand: int
    partial: int
    exons: Sequence[tuple[int, int]]
    """Ranges `[start, end)` from left to right."""
    note: str = ""
    """Plain text that shows, before its place, when it is pointed at."""
    marked: Collection[tuple[int, int]] = ()
    """The exons that are to stand out."""
    doubtful: bool = False

    def about(self) -> str:
        """Say where it lies, and what it lacks."""
        place = f"{self.exons[0][0] + 1:,}-{self.exons[-1][1]:,}, {'forward' if self.strand > 0 else 'reverse'}"
        return f"{self.note}{place}, exons: {len(self.exons)}{_LACKS[self.partial & ~WRAPS]}"


class Locus(NamedTuple):
    """The bases `[start, end)` of a sequence, with genes in tracks by their titles."""

    start: int
    end: int
    tracks: Mapping[str, Sequence[Gene]]

    def x(self, position: float) -> float:
        """Give the pixel of a position, or of the edge that it is beyond."""
        left = _MARGIN + _TITLES * any(self.tracks)
        share = (min(max(position, self.start), self.end) - self.start) / max(1, self.end - self.start)
        return round(left + share * (_RIGHT - left), 1)

    def ticks(self) -> range:
        """Choose round positions for the ruler."""
        step = int(round_step(max(1, (self.end - self.start) / _MOST_TICKS)))
        return range((self.start // step + 1) * step, self.end + 1, step)

    def lanes(self, title: str) -> list[list[Gene]]:
        """Share out the genes of a track that are in sight, so that none touches another."""
        lanes: list[list[Gene]] = []
        for gene in sorted(self.tracks[title], key=lambda gene: gene.exons[0]):
            if gene.exons[0][0] < self.end and self.start < gene.exons[-1][1]:
                left = self.x(gene.exons[0][0]) - _MARGIN
                if lane := next((lane for lane in lanes if self.x(lane[-1].exons[-1][1]) <= left), None):
                    lane.append(gene)
                else:
                    lanes.append([gene])
        return lanes or [[]]

    def paths(self, gene: Gene) -> dict[str, str]:
        """Outline a gene, by CSS class: its line, arrow and exons; its marked exons; and dots for a missing end."""
        edges = gene.exons[0][0], gene.exons[-1][1]
        paths = dict.fromkeys(("gene", "differs", "open"), "")
        if not gene.partial & WRAPS:
            paths["gene"] = f"M{self.x(edges[0])} 0H{self.x(edges[1])}"
        for way, edge, is_open in zip((-1, 1), edges, open_sides(gene.strand, gene.partial), strict=True):
            x = self.x(edge) + 2 * way
            if is_open and self.start <= edge <= self.end:
                paths["open"] += f"M{x:g} 0h{10 * way}"
                x += 11 * way
            if way == gene.strand:
                paths["gene"] += f"M{x:g} -3l{5 * way} 3l{-5 * way} 3z"
        for start, end in gene.exons:
            if start < self.end and self.start < end:
                box = f"M{self.x(start)} -5H{self.x(end)}v10H{self.x(start)}z"
                paths["differs" if (start, end) in gene.marked else "gene"] += box
        return paths
