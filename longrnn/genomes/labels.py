"""The labels of features of sequences, such as CDS+: a type, and then a strand."""

FEATURES = "genes"
"""The name of their label scheme."""
CODING = "CDS"


def stranded(kind: str, strand: str) -> str:
    """Make a feature's label: CDS+, CDS-, or just the type for one without a strand."""
    if strand in ("+", "-"):
        return kind + strand
    return f"{kind}." if kind.endswith(("+", "-", ".")) else kind  # or its last character would be taken for a strand


def type_and_strand(label: str) -> tuple[str, str]:
    """Split a label into its type and its strand, which is a full stop if it has none."""
    return (label[:-1], label[-1]) if label[1:].endswith(("+", "-", ".")) else (label, ".")
