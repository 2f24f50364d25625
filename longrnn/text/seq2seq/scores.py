"""How well translations agree with their references."""

from collections.abc import Iterable
from types import ModuleType

from longrnn.errors import LongRNNError


def require_sacrebleu() -> ModuleType:
    try:
        import sacrebleu
    except ImportError:
        raise LongRNNError("chrF needs sacrebleu. Install it with: pip install sacrebleu") from None
    return sacrebleu


def compare(translations: Iterable[str], references: Iterable[str], *, chrf: bool) -> dict[str, float]:
    """Exact match and, if asked for, sacrebleu's chrF, both as fractions."""
    found = list(translations)
    expected = list(references)
    scores = {"exact_match": sum(a == b for a, b in zip(found, expected, strict=True)) / len(found)}
    return scores | ({"chrf": require_sacrebleu().corpus_chrf(found, [expected]).score / 100} if chrf else {})
