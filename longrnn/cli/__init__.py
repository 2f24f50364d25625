"""The command line. Each command parses its flags, calls one function and shows the result."""

import contextlib
import errno
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import NoReturn

import longrnn
from longrnn.errors import LongRNNError, Stopped, quote
from longrnn.spelling import naming_flags

COMMANDS = {
    "demo": "Learn to label Python source, with no download.",
    "train": "Train a model on text, genomes or recordings, or resume a run.",
    "plan": "Check the data, and the memory and time that training would take.",
    "tag": "Label documents of any length.",
    "eval": "Score a model.",
    "generate": "Sample from a language model.",
    "translate": "Translate lines with a sequence-to-sequence model.",
    "export": "Write a tagger as an ONNX graph, for other runtimes.",
    "report": "Write a run's report.html, or compare several runs.",
}
_TRAINING = ("demo", "train", "plan")

_USAGE = "\n".join(
    [
        "usage: longrnn COMMAND [ARGUMENTS]",
        "",
        "Recurrent networks on sequences too long for memory.",
        "",
        *(f"  {name:<11}{summary}" for name, summary in COMMANDS.items()),
        "",
        "`longrnn COMMAND --help` gives examples and the main flags, and --help-all gives all.",
        "`longrnn --version` gives the version.",
    ]
)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds as Ctrl-C does, so that no partial file is left."""


def run() -> NoReturn:
    """Run `main` as a process. A failure does not wait for abandoned work on the device, or for other processes."""
    try:
        status = main()
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = 1
    if status and "jax" in sys.modules:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status. It sets malloc and JAX up as if the process were its own."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in ("-h", "--help", "--help-all", "--version"):
        print(f"longrnn {longrnn.__version__}" if command == "--version" else _USAGE)
        return 0
    if command not in COMMANDS:
        print(f"There is no command {quote(command)}.\n\n{_USAGE}" if command else _USAGE, file=sys.stderr)
        return 2

    from longrnn.report.notes import showing_log
    from longrnn.system import allocator
    from longrnn.system.compile_cache import keep_compiled_programs

    allocator.take_over(for_a_pool=command in _TRAINING)
    keep_compiled_programs()
    try:
        with naming_flags(), showing_log(), _terminating():
            importlib.import_module(f"longrnn.cli.{command}").main(rest)
            sys.stdout.flush()
    except (LongRNNError, Stopped) as error:
        return _fail(str(error), error.exit_status)
    except KeyboardInterrupt as stop:
        return _fail("Interrupted.", 143 if isinstance(stop, _Terminated) else 130)
    except BrokenPipeError:  # whoever reads the output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except MemoryError:
        return _fail("Memory ran out. Free some, or give a smaller --memory.", 3)
    except OSError as error:
        return _fail(_file_problem(error), 1)
    return 0


@contextlib.contextmanager
def _terminating() -> Iterator[None]:
    def terminate(*_: object) -> None:
        if not isinstance(sys.exception(), Stopped):  # or training is passing on a signal that it has obeyed
            raise _Terminated

    with contextlib.ExitStack() as stack:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGTERM) not in (None, signal.SIG_IGN):
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
        yield


def _file_problem(error: OSError) -> str:
    from longrnn.system.files import ScratchError

    if isinstance(error, ScratchError):
        advice = " Free some space, or set LONGRNN_SCRATCH to a larger disk."
    elif error.errno in (errno.ENOSPC, errno.EDQUOT):
        advice = " Free some space, or send the output to another disk."
    else:
        advice = ""
    unnamed = "The output" if advice else "A file"
    return f"{error.filename or unnamed} could not be used: {error.strerror or error}.{advice}"


def _fail(message: str, status: int) -> int:
    from longrnn.report.text import printable

    print(printable(message), file=sys.stderr)
    return status
