"""What a run's page shows of a tagger's mistakes on validation: tables of scores, and the worst stretches."""

from typing import Any, NamedTuple

from markupsafe import Markup

from longrnn import registry
from longrnn.report.layout import Cell, Section, Table
from longrnn.report.tables import LEVEL_HEADERS, baseline, event_table, level_rows

_MOST_LABELS = 200
_MOST_CONFUSIONS = 10
_VISIBLE = str.maketrans(
    "\n\r\t", "\N{DOWNWARDS ARROW WITH CORNER LEFTWARDS}\N{SYMBOL FOR CARRIAGE RETURN}\N{RIGHTWARDS ARROW}"
)

Levels = list[list[tuple[int, str | None]]]
"""For each level of spans, the length and the label of each run of positions."""


class Stretch(NamedTuple):
    """A stretch of text, with its gold labels and the model's."""

    place: str
    symbols: list[str]
    wrong: set[int]
    gold: Levels
    predicted: Levels


class Mistakes(NamedTuple):
    """All that the template of that name lays out."""

    sections: list[Section]
    pictures: list[Markup]
    """What the wings draw."""
    legend: list[str]
    stretches: list[Stretch]


def mistakes_in(details: dict[str, Any], *, by_row: bool) -> Mistakes:
    """Gather the mistakes in a validation's details. `by_row` leaves out exact spans, which are only runs of rows."""
    labels = list(details["labels"])
    sections = []
    if details.get("levels"):
        sections.append(Section("By level", Table(LEVEL_HEADERS, level_rows(details["levels"]))))
    sections.append(_by_position(details, _MOST_LABELS) if by_row else _by_label(details))
    if by_row or details.get("tolerance"):
        sections.append(_events(details, _MOST_LABELS))
    if details["confusions"] or "levels" not in details:  # a model with levels may list none, and yet have some
        sections.append(_confusions(details["confusions"][:_MOST_CONFUSIONS]))
    pictures = [registry.load(wing.pictures)(details) for wing in registry.wings() if wing.pictures]
    stretches = [_stretch(each) for each in details["stretches"] if "text" in each]
    return Mistakes(sections, pictures, labels[:_MOST_LABELS], stretches)


def _by_label(details: dict[str, Any]) -> Section:
    labels = sorted(details["labels"].items(), key=lambda item: -item[1]["gold_spans"])
    rows = [
        [
            name,
            f"{each['gold_spans']:,}",
            f"{each['predicted_spans']:,}",
            *(f"{each[key]:.1%}" for key in ("precision", "recall", "f1", "position_f1")),
        ]
        for name, each in labels[:_MOST_LABELS]
    ]
    note = baseline(details)
    if len(labels) > _MOST_LABELS:
        note += f" The {len(labels) - _MOST_LABELS:,} rarest labels are not shown."
    headers = ["label", "gold", "predicted", "precision", "recall", "F1", "F1 by position"]
    return Section("Exact spans by label", Table(headers, rows), note)


def _confusions(found: list[dict[str, Any]]) -> Section:
    title = "Commonest confusions"
    if not found:
        return Section(title, None, "No position has a wrong label.")
    rows: list[list[Cell]] = [
        [
            each["gold"] or "(none)",
            each["predicted"] or "(none)",
            f"{each['positions']:,}",
            each["positions"] / found[0]["positions"],
        ]
        for each in found
    ]
    return Section(title, Table(["gold", "predicted", "positions", ""], rows))


def _stretch(about: dict[str, Any]) -> Stretch:
    place = f"Validation document {about['document']:,}, from position {about['start']:,}"
    margin = "" if isinstance(about["text"], str) else " "  # a list is of words, which would otherwise run together
    symbols = [margin + symbol.translate(_VISIBLE) + margin for symbol in about["text"]]
    return Stretch(place, symbols, set(about["wrong"]), about["gold"], about["predicted"])


def _by_position(details: dict[str, Any], most: int) -> Section:
    """Give the `most` commonest labels' scores by row."""
    labels = sorted(details["labels"].items(), key=lambda item: -item[1]["positions"])
    rows = [
        [name, f"{each['positions']:,}", *(f"{each[f'position_{key}']:.1%}" for key in ("precision", "recall", "f1"))]
        for name, each in labels[:most]
    ]
    return Section("Rows by label", Table(["label", "rows", "precision", "recall", "F1"], rows), baseline(details))


def _events(details: dict[str, Any], most: int) -> Section:
    """Count the runs of each label, and give their scores as events if there is a tolerance."""
    headers, (*rows, total) = event_table(details)
    return Section("Events", Table(headers, [*rows[:most], total]))
