"""A dataclass's fields as the JSON that a model stores."""

import dataclasses
from typing import TYPE_CHECKING, TypeVar

from longrnn.system.files import Json

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

D = TypeVar("D", bound="DataclassInstance")


def fields_of(value: "DataclassInstance") -> Json:
    """Give the fields, but for those that are empty by default and have stayed so."""
    pairs = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {field.name: held for field, held in pairs if held or held != field.default}


def with_fields(kind: type[D], about: Json) -> D:
    """Make a dataclass from stored fields, with tuples for lists. One that is not stored gets its default."""
    return kind(**{field.name: _frozen(about[field.name]) for field in dataclasses.fields(kind) if field.name in about})


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
