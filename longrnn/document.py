"""Documents and spans, as users give and get them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    import numpy as np


class Array(Protocol):
    """An array of NumPy, JAX or PyTorch, or a data frame."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...

    def __array__(self) -> "np.ndarray": ...


Content: TypeAlias = str | Sequence[str] | Array | Sequence[float] | Sequence[Sequence[float]]
"""A text, a list of its tokens, or numbers `[position, feature]` or `[position]`."""
ContentT = TypeVar("ContentT", bound=Content, covariant=True)


@dataclass(frozen=True, slots=True)
class Span:
    """The labelled range `[start, end)` of a document, counted in code points.

    A predicted span has a `score`, the mean probability of its classes. An exon of a gene model also has the number
    of its `gene` within the document. Comparisons ignore both, so that a prediction equals the gold span that it found.
    """

    start: int
    end: int
    label: str
    score: float | None = field(default=None, compare=False)
    gene: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Document(Generic[ContentT]):
    """One sequence of any length: a text, a list of its tokens, or numbers `[position, feature]`.

    `spans=[]` says that nothing is there; `spans=None`, that nobody has looked. In place of spans, `target` may give
    a label for each position, with None where there is none. For sequence to sequence, it is the target text.

    `label` is for the document as a whole: one class, a list of those that apply, or a number. None is unlabelled.

    `features` are numbers `[position, feature]` beside a text, with a row for each character or for each word. The
    documents of one `group`, such as a person, are never on both sides of a split.

    A list of tokens stands for the text that has single spaces between them, and spans count that text's code points.
    Its `target` is a tag for each token: like B-PER, I-PER and O, or plain, like NOUN.
    """

    content: ContentT
    spans: Sequence[Span] | None = None
    _: KW_ONLY
    id: str | int | None = None
    target: Any = None
    label: Any = None
    features: Any = None
    group: str | int | None = None
