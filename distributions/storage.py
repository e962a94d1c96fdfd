"""Laws as plain JSON data: an object for each law or bijector, with its class and its arguments.

docs/storing.md states the format. Every later release must open it, so to change a class's name or
arguments, raise `VERSION` and convert the older data in `from_dict`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from reprlib import repr as abridged
from typing import Any

import numpy as np

from probgraph import pickling
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.scipy_families import references
from probgraph.graph import Array, Tensor
from probgraph.parameters import Parameterized
from probgraph.parameters.fields import Nested, Numeric
from probgraph.parameters.parameterized import _build

FORMAT, VERSION = "probgraph law", 1
# JSON has no such numbers. JavaScript's Number() and Python's float() read these words.
_NOT_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}
_DTYPES = {np.dtype(code).name for code in "?efd" + np.typecodes["AllInteger"]}


def to_dict(law: Distribution) -> dict[str, Any]:
    """The data for `Distribution.to_dict`."""
    # A Python number takes on the dtype of the argument and a NumPy one does not, but JSON has
    # one kind of number.
    dtype = {"dtype": "float64"} if law._double else {}
    return {"format": FORMAT, "version": VERSION, **dtype, "law": _written(law, "law")}


def from_dict(data: Mapping[str, Any], *, classes: Iterable[type] = ()) -> Distribution:
    """The law that `to_dict` gave `data` for, checked as if it were built by hand.

    Nothing that the data names is imported or evaluated.

    Args:
        data: The result of `to_dict`, or of `json.load` on a file of it.
        classes: Classes of your own to use. Any that is defined is found without this, unless
            another has the same name.

    Raises:
        ValueError: If the data are damaged, are from a later release, or name an unknown class.

    Examples:
        >>> data = dist.Weibull(1.5, 200.0).to_dict()
        >>> data["law"]
        {'class': 'Weibull', 'concentration': 1.5, 'scale': 200.0}
        >>> dist.from_dict(data)
        Weibull(concentration=1.5, scale=200.0)
    """
    if not isinstance(data, Mapping):
        raise TypeError(
            f"from_dict takes the dict that to_dict gives, but data is {abridged(data)}. "
            "Read a file with json.load, and text with json.loads."
        )
    with _at("the top level"):
        if data.get("format") != FORMAT:
            raise ValueError(
                f'a stored law has "format": "{FORMAT}", but the keys are {abridged([*data])} and '
                f"the format is {data.get('format')!r}. Pass the whole result of law.to_dict()."
            )
        version: Any = data.get("version")
        if type(version) not in (int, float) or not version >= 1:
            raise ValueError(f"version must be a number from 1 up, but it is {version!r}.")
        if version > VERSION:
            raise ValueError(
                f"version {version} of the format is from a later release of probgraph, and this "
                f"one reads up to version {VERSION}. Upgrade probgraph to open it."
            )
        _require_keys(data, ["format", "version", "law"], data, "a stored law")
        if data.get("dtype", "float64") != "float64":
            raise ValueError(f'dtype must be "float64" or absent, but it is {data["dtype"]!r}.')
    law = _Reader(tuple(classes), "dtype" in data).option(data["law"], "law")
    with _at("law"):
        if not isinstance(law, Distribution):
            raise ValueError(f"{abridged(law)} is not a distribution.")
        _ = law.support  # A base class has none.
    return law


def _arguments(cls: type[Parameterized]) -> dict[str, str]:
    """The fields of a class, by the names that they are stored under."""
    roles = cls._roles.items()
    return {(isinstance(role, Numeric) and role.name) or field: field for field, role in roles}


def _forms(cls: type[Parameterized]) -> set[str]:
    """The fields of which only one is given, such as `probs` and `logits`."""
    usual = {field: getattr(role, "instead_of", None) for field, role in cls._roles.items()}
    return {each for field, other in usual.items() if other for each in (field, other)}


def _written(value: object, path: str) -> Any:
    """A law, a bijector, or an argument that was not declared as numbers."""
    if isinstance(value, Parameterized):
        return _written_object(value, path)
    if isinstance(value, tuple | list):
        return [_written(each, f"{path}[{index}]") for index, each in enumerate(value)]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        value = np.array(value)
    if isinstance(value, np.ndarray) and value.dtype.name in _DTYPES:
        return _written_array(value)
    if isinstance(value, int | float | str | None):
        return value
    cure = "Use pickle, or put a network, a named activation or a class of your own in its place."
    if isinstance(value, Tensor):
        cure = "Build the law from plain values, such as those that a Session gives."
    raise TypeError(f"to_dict: {path} is {value!r}, which is not data. {cure}")


def _written_object(model: Parameterized, path: str) -> dict[str, Any]:
    cls = type(model)
    kind = pickling.stored_kind(cls)
    if not isinstance(kind, str):
        kind = references.written(cls, path, _plain) or {"user": cls.__name__}
    stored = {"class": kind}
    for name, field in _arguments(cls).items():
        value = vars(model)[field]
        if isinstance(cls._roles[field], Numeric) and isinstance(value, np.ndarray | np.generic):
            is_plain = value.dtype == np.float64 and value.size
            stored[name] = _plain(value) if is_plain else _written_array(np.asarray(value))
        elif model.traits.is_network and field == "seed" and not isinstance(value, int):
            stored[name] = None  # A generator has done its work once the weights are drawn.
        elif value is not None or field not in _forms(cls):
            stored[name] = _written(value, f"{path}.{name}")
    return stored


def _written_array(array: Array) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": list(array.shape), "values": _plain(array.ravel())}


def _plain(numbers: Any) -> Any:
    """A number or nested lists of them, with words for those that are not finite."""
    if isinstance(numbers, np.ndarray | np.generic):
        return numbers.tolist() if np.isfinite(numbers).all() else _plain(numbers.tolist())
    if isinstance(numbers, list):
        return [_plain(each) for each in numbers]
    return _NOT_FINITE.get(repr(numbers), numbers)


@dataclass(frozen=True)
class _Reader:
    classes: tuple[type, ...]
    is_double: bool

    def option(self, stored: object, path: str) -> object:
        """The inverse of `_written`."""
        if isinstance(stored, list | tuple):
            return [self.option(each, f"{path}[{index}]") for index, each in enumerate(stored)]
        if not isinstance(stored, Mapping):
            return stored
        if "class" not in stored and "values" in stored:
            with _at(path):
                return _read_array(stored)
        return self._object(stored, path)

    def _object(self, stored: Mapping[str, Any], path: str) -> Parameterized:
        with _at(path):
            cls = self._class(stored)
            names, forms = _arguments(cls), _forms(cls)
            required = [name for name, field in names.items() if field not in forms]
            _require_keys(stored, ["class", *required], names, cls.__name__)
        fields = {
            field: self._argument(cls, field, stored.get(name), f"{path}.{name}")
            for name, field in names.items()
        }
        with _at(path):
            built = _build(cls, fields)
            # A network would draw new weights.
            if drawn := [k for k, x in fields.items() if x is None and vars(built)[k] is not None]:
                raise ValueError(f"{cls.__name__} needs {drawn[0]}, but it is null.")
        return built

    def _argument(self, cls: type[Parameterized], field: str, stored: object, path: str) -> object:
        if stored is None or isinstance(cls._roles[field], Nested):
            if isinstance(getattr(cls, field, None), bool) and stored not in (True, False):
                with _at(path):
                    raise ValueError(f"{abridged(stored)} is neither true nor false.")
            return self.option(stored, path)
        with _at(path):
            numbers = _read_array(stored) if isinstance(stored, Mapping) else _numbers(stored)
        return np.float64(numbers) if self.is_double and isinstance(numbers, float) else numbers

    def _class(self, stored: Mapping[str, Any]) -> type[Parameterized]:
        found: type | None
        match kind := stored.get("class"):
            case str():
                found = pickling.own_class(kind)
            case {"user": str(name), **rest} if not rest:
                found = pickling.users_class(name, Parameterized, self.classes)
            case _:
                found = references.read(kind, stored, _numbers)
        if found is None or not issubclass(found, Parameterized):
            raise ValueError(
                f"the class {abridged(kind)} is no law, bijector or network of this release of "
                "probgraph. If it is from a later one, upgrade probgraph to open it."
            )
        return found


def _read_array(stored: Mapping[str, Any]) -> Array:
    _require_keys(stored, ["dtype", "shape", "values"], [], "an array")
    if not isinstance(dtype := stored["dtype"], str) or dtype not in _DTYPES:
        raise ValueError(f"dtype must be one such as float32, but it is {abridged(dtype)}.")
    values = stored["values"]
    array: Array = np.array(_numbers(values) if dtype.startswith("float") else values, dtype)
    return array.reshape(tuple(stored["shape"]))


def _numbers(stored: object) -> Any:
    """The inverse of `_plain`."""
    if isinstance(stored, list | tuple):
        return [_numbers(each) for each in stored]
    if isinstance(stored, int | float) and not isinstance(stored, bool):
        return float(stored)
    if isinstance(stored, str) and stored in _NOT_FINITE.values():
        return float(stored)
    raise ValueError(f'{abridged(stored)} is not a number, "Infinity", "-Infinity" or "NaN".')


def _require_keys(
    stored: Mapping[str, Any], required: list[str], optional: Iterable[str], owner: str
) -> None:
    known = dict.fromkeys([*required, *optional])
    faults = [f"has no {key!r}" for key in stored if key not in known]
    faults += [f"needs {key!r}" for key in required if key not in stored]
    if faults:
        raise ValueError(f"{owner} {faults[0]}. Its keys are: {', '.join(known)}.")


@contextmanager
def _at(path: str) -> Iterator[None]:
    """Say where in the data a fault lies, whichever check finds it."""
    try:
        yield
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        # The second line of a constraint's complaint is advice on optimizing.
        finding = str(error).partition("\n")[0]
        raise ValueError(f"from_dict, at {path}: {finding}") from None
