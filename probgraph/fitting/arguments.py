"""The simple arguments that several functions share, from `seed` to `progress`."""

import difflib
import importlib.util
import inspect
import numbers
import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from probgraph.extras import require

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Work that is done sooner than this shows no progress bar.
_PATIENCE_SECONDS = 1.0
# More names than this, or more characters of a value, make a message too long to read.
_MOST_LISTED, _LONGEST_SHOWN = 20, 80
# A name is suggested if it is this alike. At difflib's default, "shape" would suggest "scale".
_ALIKE = 0.62


def with_usage(usage: str, **cures: str) -> Callable[[_Function], _Function]:
    """Add to Python's error for a call that does not match: its keyword's cure, or the usage."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def explained(*arguments: Any, **keywords: Any) -> Any:
            try:
                return function(*arguments, **keywords)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:  # The call did match.
                    raise
                cure = next((cures[name] for name in keywords if name in cures), usage)
                raise TypeError(f"{str(error).rstrip('.')}. {cure}") from None

        return cast(_Function, explained)

    return decorate


def check_count(what: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{what} must be a whole number, {least} or more, but it is {value!r}.")


def as_seed(seed: int | np.random.Generator) -> int:
    """A seed that can be kept, and sent to a worker."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**62))
    check_count("seed", seed, least=0)
    return int(seed)


def as_workers(workers: int | None) -> int:
    """The number of threads: 0 by default, which leaves it to `Mapper`."""
    if workers is None:
        return 0
    check_count("workers", workers)
    return int(workers)


def check_level(level: object) -> None:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, but it is {level!r}.")


def check_search(method: object, max_iterations: object, *other_methods: str) -> None:
    """Require the name of a method, and a limit on its steps or None."""
    if not (isinstance(method, str) and method in ("auto", "newton", "lbfgs")):
        *listed, last = '"auto"', '"newton"', '"lbfgs"', *other_methods
        raise ValueError(f"method must be {', '.join(listed)} or {last}, but it is {method!r}.")
    check_count("max_iterations", 1 if max_iterations is None else max_iterations)


def as_mapping(given: Mapping[str, Any] | None, what: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(
            f"{what} must be a dict by name, but it is a {type(given).__name__}. "
            f"Write {what}={{'name': value}}."
        )
    return {} if given is None else given


def warn_of(doubts: Iterable[str], stacklevel: int = 3) -> None:
    """Tell the caller of the function that calls this what the input may have meant."""
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=stacklevel)


def refuse(doubts: Sequence[str]) -> None:
    """The same as an error, for the calls that have never accepted such input."""
    if doubts:
        raise ValueError(" ".join(doubts))


def unset_defaults(source: object, given: Iterable[str]) -> list[str]:
    """The arguments of a function that keep their defaults when it is called with some names."""
    arguments = inspect.signature(source).parameters if callable(source) else {}
    return [k for k, x in arguments.items() if x.default is not x.empty and k not in given]


def name_of(source: object) -> str:
    return getattr(source, "__name__", type(source).__name__)


def briefly(value: object) -> str:
    """Its repr if that fits in a message, and otherwise what it is."""
    text, shape = repr(value), getattr(value, "shape", None)
    if len(text) <= _LONGEST_SHOWN and "\n" not in text:
        return text
    return f"a long {type(value).__name__}" + (f" of shape {shape}" if shape else "")


def choices(name: str, known: Collection[str], what: str) -> str:
    """What an unknown name may have been meant for, and the known ones."""
    by_case = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(name.lower(), by_case, cutoff=_ALIKE)
    near = [repr(by_case[each]) for each in matches]
    listed = [*known][:_MOST_LISTED] + ["..."] * (len(known) > _MOST_LISTED)
    question = f"Did you mean {' or '.join(near)}? " if near else ""
    return f"{question}The {what} are: {', '.join(listed) or 'none'}."


def check_call(function: Callable[..., Any], what: str, names: Mapping[str, Any]) -> None:
    """Require that a function can be called with some names."""
    signature = inspect.signature(function)
    try:
        signature.bind(**names)
    except TypeError as error:
        problem = f"does not match {', '.join(names)}" if names else "was given no arguments"
        raise ValueError(
            f"The {what} {name_of(function)}{signature} {problem}: {error}. Each argument must be "
            "named in one of "
            f"{'init, fixed and covariates' if what == 'model' else 'init and fixed'}."
        ) from None


@contextmanager
def progress_bar(wanted: bool | None, title: str, total: int | None) -> Iterator[Any]:
    """Yields a function to call after each step.

    With `wanted=None`, a bar appears once the work has proved long, if someone is watching and
    tqdm is installed.
    """
    bars = [_new_bar(title, total, 0)] if wanted else []
    started, done = time.monotonic(), 0

    def tick() -> None:
        nonlocal done, wanted
        done += 1
        if bars:
            bars[0].update()
        elif wanted is None and time.monotonic() - started > _PATIENCE_SECONDS:
            is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
            wanted = is_watched and importlib.util.find_spec("tqdm") is not None
            bars.extend([_new_bar(title, total, done)] if wanted else [])

    try:
        yield tick
    finally:
        for bar in bars:
            bar.close()


def _new_bar(title: str, total: int | None, done: int) -> Any:
    return require("tqdm", "progress").tqdm(desc=title, total=total, initial=done, leave=False)
