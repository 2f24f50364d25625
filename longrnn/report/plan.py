"""The plan in words and tables: what was understood of the data, and what the run will take."""

from rich.console import Console

from longrnn.report.kernel import fall_back_note
from longrnn.report.notes import shows_details
from longrnn.report.text import Table, duration, printable, show_table
from longrnn.settings import Values
from longrnn.system.units import counted, format_size
from longrnn.training.progress import Plan

_LENGTHS = ("shortest", "median", "95th percentile", "longest")
_PARTS = {"train": "training", "valid": "validation"}
_MOST_FEATURES = 12


def show_plan(out: Console, plan: Plan) -> None:
    """Print the plan in full, for `longrnn plan`."""
    titles = "documents", "positions", "spans", *(f"length: {n}" for n in _LENGTHS)
    sizes = ([n["documents"], n["positions"], n["spans"], *n["lengths"].values()] for n in plan.data.values())
    counts = [[title, *(f"{n:,}" for n in row)] for title, *row in zip(titles, *sizes, strict=True)]
    show_table(out, Table(["data", *(_PARTS[part] for part in plan.data)], counts))
    parts = [*plan.breakdown.items(), ("peak", plan.peak_bytes)]
    show_table(out, Table(["memory", "size"], [[name, format_size(size)] for name, size in parts]))
    show_summary(out, plan, most_labels=30)


def show_summary(out: Console, plan: Plan, *, most_labels: int = 8) -> None:
    """Print the plan briefly."""
    show_table(out, label_table(plan, most_labels))
    for line in summary(plan, details=shows_details()):
        out.print(printable(line), soft_wrap=True)


def label_table(plan: Plan, most: int) -> Table:
    """Count each label's spans in both parts of the data, with their share of its positions.

    Of more than `most` labels, those in the middle are left out: a misreading shows in the commonest and the rarest.
    """
    spans, share = ("events", "of the time") if plan.features else ("spans", "of positions")
    spans, share = ("documents", "of positions") if plan.settings["pooling"] else (spans, share)
    train = plan.data["train"]["labels"]
    labels = sorted(train, key=lambda label: -train[label]["spans"])
    headers = ["label"]
    rows = [[label] for label in labels]
    for part, counts in plan.data.items():
        headers += [f"{_PARTS[part]} {spans}", share]
        for row in rows:
            own = counts["labels"].get(row[0], {"spans": 0, "positions": 0})
            row.extend([f"{own['spans']:,}", f"{100 * own['positions'] / max(1, counts['positions']):.3g}%"])
    if len(rows) > most + 1:
        rows[most - 2 : -2] = [[f"({len(rows) - most:,} more)"]]
    return Table(headers, rows)


def summary(plan: Plan, *, details: bool) -> list[str]:
    """Sum up the plan: a line each for the data, the model, the memory, the time and any warning.

    `details` adds the kernel and the windows.
    """
    device, _, kernel = plan.device.partition(", kernel ")
    windows = (
        f"Windows: {plan.window:,} positions in {counted(plan.lanes, 'lane')}, remat {'on' if plan.remat else 'off'}."
    )
    lines = [
        f"Data: {_sizes(plan)}.",
        *dict.fromkeys(line for counts in plan.data.values() for line in counts.get("understood", ())),
        plan.excerpt and f"Read as: {plan.excerpt}",
        plan.features and f"Features: {_features(plan.features)}.",
        f"Model: {_network(plan.settings)}; {plan.parameters:,} weights on {device.removesuffix(', float32')}.",
        fall_back_note(kernel) or (details and f"Kernel: {kernel}."),
        f"Memory: {_memory(plan)}.",
        plan.host_bytes and f"Host memory: about {format_size(plan.host_bytes)} beside that.",
        details and windows,
        f"Time: {_time(plan)}.",
        *(f"Warning: {warning}" for warning in plan.warnings),
    ]
    return [line for line in lines if isinstance(line, str) and line]


def _sizes(plan: Plan) -> str:
    unit = "row" if plan.features else "word" if plan.settings["unit"] == "word" else "position"
    sizes = ", and ".join(
        f"{counted(counts['positions'], unit)} in {counted(counts['documents'], 'document')} for {_PARTS[part]}"
        for part, counts in plan.data.items()
    )
    return sizes if "valid" in plan.data else f"{sizes}, and none for validation"


def _memory(plan: Plan) -> str:
    peak = format_size(plan.peak_bytes)
    limit = format_size(plan.memory_bytes)
    return f"at most {peak}, of {limit} available" if plan.fits else f"{peak} needed, with {limit} available"


def _time(plan: Plan) -> str:
    """Give the estimates, which are no bounds: a run may be slower, and may stop before its last step."""
    steps = {"a step": 1, "an epoch": plan.steps_per_epoch}
    if plan.most_steps:
        steps[f"for the limit of {counted(plan.most_steps, 'step')}"] = plan.most_steps
    *others, last = (f"{duration(count * plan.seconds_per_step)} {name}" for name, count in steps.items())
    validation = ", plus validation" if "valid" in plan.data else ""
    minutes = plan.settings["minutes"]
    limit = f". The time limit is {counted(minutes, 'minute')}" if minutes else ""
    return f"roughly {', '.join(others)} and {last}{validation}{limit}"


def _network(settings: Values) -> str:
    if own := settings.get("network"):
        return f"your {own}"
    shape = f"{counted(settings['layers'], 'layer')} of {settings['hidden_size']:,} {settings['cell']} units"
    directions = " in each direction" if settings["bidirectional"] else ""
    ngrams = f", {settings['ngrams']}-grams" if settings["ngrams"] > 1 else ""
    stride = f", stride {settings['stride']}" if settings["stride"] > 1 else ""
    crf = ", a CRF" if settings["crf"] else ""
    stride += f" of spectra over {settings['spectrum']} samples" if settings["spectrum"] else ""
    pooling = f", {settings['pooling']} pooling" if settings["pooling"] else ""
    return f"{shape}{directions}{ngrams}{stride}{crf}{pooling}, dropout {settings['dropout']:g}"


def _features(names: list[str]) -> str:
    return ", ".join(names if len(names) <= _MOST_FEATURES else [*names[:_MOST_FEATURES], "..."])
