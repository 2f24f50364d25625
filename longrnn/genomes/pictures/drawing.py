"""Gene structures under a ruler, as inline SVG: a box for each exon, and a line for the introns."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from longrnn.files.markup import escape
from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.genomes.exons import WRAPS
from longrnn.genomes.formats.models import open_sides

STYLE = """
.locus { display: block; width: 100%; margin: 6px 0 } .locus text { font-size: 11px; fill: #5d6878 }
.locus path { fill: currentColor; stroke: currentColor; stroke-width: .6 }
.locus .ruler { color: #aab2bf; fill: none }
.locus .band { fill: #f4f6f9 } .forward { color: #1f66c1 } .reverse { color: #12805c } .differs { color: #d1361f }
.locus .open { stroke-dasharray: 2 2; stroke-width: 5 } .locus .doubtful { fill-opacity: .25 }
"""
KEY = (
    'Boxes are coding exons, on the <b class="forward">forward</b> or the <b class="reverse">reverse</b> strand, and '
    "an arrow points from 5' to 3'. Dots mark an end that is missing. Positions count from 1."
)

_WIDTH = 1000
_TITLES = 50
"""The room for the tracks' titles."""
_MARGIN = 20
"""The room beside a gene for its arrow and its dots."""
_RULER = 24
_LANE = 16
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


class _Scale(NamedTuple):
    """Where the bases `[start, end)` lie in a picture."""

    start: int
    end: int
    left: int

    def x(self, position: float) -> float:
        """The place of a position, or of the edge that it is beyond."""
        share = (min(max(position, self.start), self.end) - self.start) / max(1, self.end - self.start)
        return round(self.left + share * (_WIDTH - _MARGIN - self.left), 1)


def round_size(least: float) -> int:
    """Give the smallest of 1, 2, 5, 10, 20 and so on that is not below `least`."""
    power = 10 ** int(math.log10(max(1, least)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def locus(start: int, end: int, tracks: Mapping[str, Sequence[Gene]]) -> str:
    """Draw what lies in `[start, end)` of each track's genes. Genes that would touch go one below another."""
    scale = _Scale(start, end, _MARGIN + _TITLES * any(tracks))
    shapes = [*_ruler(scale)]
    top = _RULER
    for title, genes in tracks.items():
        lanes: list[float] = []
        drawn = []
        for gene in sorted(genes, key=lambda gene: gene.exons[0]):
            if gene.exons[0][0] < end and start < gene.exons[-1][1]:
                lane = next((n for n, taken in enumerate(lanes) if taken <= scale.x(gene.exons[0][0])), len(lanes))
                lanes[lane : lane + 1] = [scale.x(gene.exons[-1][1]) + _MARGIN]
                drawn.append(_gene(gene, scale, top + lane * _LANE + _LANE // 2 + 2))
        height = max(1, len(lanes)) * _LANE + 4
        shapes.append(f'<rect class="band" y="{top}" width="{_WIDTH}" height="{height}"/>')
        shapes += [f'<text x="4" y="{top + 14}">{escape(title)}</text>'] * bool(title) + drawn
        top += height + 3
    return (
        f'<svg class="locus" viewBox="0 0 {_WIDTH} {top}" role="img" aria-label="Genes from {start + 1:,} to {end:,}">'
        f"{''.join(shapes)}</svg>"
    )


def _ruler(scale: _Scale) -> Iterator[str]:
    step = round_size((scale.end - scale.start) / _MOST_TICKS)
    ticks = {
        position: scale.x(position - 0.5) for position in range((scale.start // step + 1) * step, scale.end + 1, step)
    }
    marks = "".join(f"M{x} 15v5" for x in ticks.values())
    yield f'<path class="ruler" d="M{scale.left} 20H{_WIDTH - _MARGIN}{marks}"/>'
    for position, x in ticks.items():
        anchor = "end" if x > _WIDTH - 2 * _MARGIN else "start" if x < 2 * _MARGIN else "middle"
        yield f'<text x="{x}" y="11" text-anchor="{anchor}">{position:,}</text>'


def _gene(gene: Gene, scale: _Scale, y: int) -> str:
    def boxes(marked: bool) -> str:
        shown = (exon for exon in gene.exons if (exon in gene.marked) == marked)
        inside = ((start, end) for start, end in shown if start < scale.end and scale.start < end)
        return "".join(f"M{scale.x(start)} {y - 5}H{scale.x(end)}v10H{scale.x(start)}z" for start, end in inside)

    first = gene.exons[0][0]
    last = gene.exons[-1][1]
    line = "" if gene.partial & WRAPS else f"M{scale.x(first)} {y}H{scale.x(last)}"
    dots = ""
    arrow = ""
    for way, position, is_open in zip((-1, 1), (first, last), open_sides(gene.strand, gene.partial), strict=True):
        x = scale.x(position)
        if is_open and scale.start <= position <= scale.end:
            dots += f"M{x + 2 * way:g} {y}h{10 * way}"
            x += 11 * way
        if way == gene.strand:
            arrow = f"M{x + 2 * way:g} {y - 3}l{5 * way} 3l{-5 * way} 3z"
    strand = "forward" if gene.strand > 0 else "reverse"
    about = f"{first + 1:,}-{last:,}, {strand}, exons: {len(gene.exons)}{_LACKS[gene.partial & ~WRAPS]}"
    paths = {"": line + arrow + boxes(marked=False), "differs": boxes(marked=True), "open": dots}
    return (
        f'<g class="{strand}{" doubtful" * gene.doubtful}"><title>{escape(gene.note)}{about}</title>'
        + "".join(f'<path class="{name}" d="{path}"/>' for name, path in paths.items() if path).replace(' class=""', "")
        + "</g>"
    )
