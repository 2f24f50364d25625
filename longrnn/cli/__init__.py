"""The command line. Each command parses its flags, calls one function and shows the result."""

import contextlib
import errno
import gc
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
    "demo": ("demo:Demo", "Learn to label Python source, with no download."),
    "train": ("training:Train", "Train a model on text, genomes or recordings, or resume a run."),
    "plan": ("training:Plan", "Check the data, and the memory and time that training would take."),
    "tag": ("using:Tag", "Label documents of any length."),
    "eval": ("using:Eval", "Score a model."),
    "generate": ("using:Generate", "Sample from a language model."),
    "translate": ("using:Translate", "Translate lines with a sequence-to-sequence model."),
    "export": ("stored:Export", "Write a tagger as an ONNX graph, for other runtimes."),
    "report": ("stored:Report", "Write a run's report.html, or compare several runs."),
}
"""Each command's class within this package, and its summary."""
_TRAINING = ("demo", "train", "plan")

_USAGE = "\n".join(
    [
        "usage: longrnn COMMAND [ARGUMENTS]",
        "",
        "Recurrent networks on sequences too long for memory.",
        "",
        *(f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items()),
        "",
        "`longrnn COMMAND --help` gives examples and the main flags, and --help-all gives all.",
        "`longrnn --version` gives the version.",
    ]
)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds as Ctrl-C does, so that no partial file is left."""


def run() -> NoReturn:
    """Run `main` as a process. A failure does not wait for abandoned work on the device, or for other processes."""
    gc.disable()  # until `resume_collecting`
    try:
        status = main()
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = 1
    if status and "jax" in sys.modules:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # or the interpreter would search all of JAX's objects once more as it ends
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

    from longrnn.system import allocator
    from longrnn.system.compile_cache import keep_compiled_programs

    allocator.take_over(for_a_pool=command in _TRAINING)
    keep_compiled_programs()
    try:
        with naming_flags(), _terminating():
            _run(command, rest)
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


def _run(name: str, arguments: Sequence[str]) -> None:
    from importlib.metadata import entry_points

    from longrnn import registry
    from longrnn.cli.flags import Running, parse, resume_collecting
    from longrnn.report.notes import showing_log

    for entry in entry_points(group="longrnn.wings"):
        try:
            registry.register(entry.load())
        except (ImportError, AttributeError) as error:
            raise LongRNNError(
                f"The wing {entry.value} does not load: {error}. Mend or uninstall its package."
            ) from None
    command = parse(registry.load(f"longrnn.cli.{COMMANDS[name][0]}"), name, arguments)
    if not command.loads_a_model:
        resume_collecting()
    with showing_log(verbose=isinstance(command, Running) and command.verbose, expected=command.expected):
        command.run()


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
