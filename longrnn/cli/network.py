"""The user's own network, imported from where `--network` says. No file of settings or of a run can name one."""

import contextlib
import functools
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from longrnn.errors import LongRNNError, quote
from longrnn.spelling import naming_flags

if TYPE_CHECKING:
    from flax import nnx


def import_network(given: str) -> "Callable[..., nnx.Module]":
    """Import the class or function that `module:Net` or `file.py:Net` names. The working folder is searched first."""
    place, _, name = given.rpartition(":")
    is_file = place.endswith(".py")
    if not (_is_dotted(name) and (is_file or _is_dotted(place))):
        raise LongRNNError(f"--network is {quote(given)}. Write it like module:Net or file.py:Net.")
    if is_file and not Path(place).is_file():
        raise LongRNNError(f"--network is {quote(given)}, but there is no file {place}. Check the path.")
    try:
        with naming_flags(False):  # its code is Python
            module = _import_file(Path(place).resolve()) if is_file else _import_module(place)
    except (Exception, SystemExit) as error:
        raise LongRNNError(f"--network is {quote(given)}, but {_failure(place, error)}") from None
    try:
        network: object = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise LongRNNError(f"--network is {quote(given)}, but {place} has no {name}. {_choices(module)}") from None
    if not callable(network):
        raise LongRNNError(f"--network is {quote(given)}, which is {quote(network)}. Name a class or a function.")
    return network


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _import_module(name: str) -> ModuleType:
    with _searching(Path.cwd()):
        return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    name = path.stem
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module  # where dataclasses look for it
    with _searching(Path.cwd()), _searching(path.parent):
        spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Search the folder first for now, and last from then on, so that its files hide nothing that JAX imports later."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _failure(place: str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
        return f"no module {error.name} is in {Path.cwd()} or installed. Check the name, or give file.py:Net."
    lines = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    where = f" at {lines[0].filename}, line {lines[0].lineno}" if lines else ""
    advice = "Mend it, and keep what only a script should do under `if __name__ == '__main__':`."
    return f"importing it failed{where}: {type(error).__name__}: {str(error).rstrip('.')}. {advice}"


def _choices(module: ModuleType) -> str:
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    if own:
        return f"It defines {', '.join(own[:8])}."
    return f"Is {getattr(module, '__file__', None) or module.__name__} the module that you mean?"
