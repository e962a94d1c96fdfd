"""Stand-ins for small arrays, on which NumPy code writes instructions instead of computing.

An op's native form is such code. Arrays are unrolled, so each element is a register, which may
hold a vector with a lane for each of several rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from probgraph.graph import Array, normalize_axes
from probgraph.native import elementary, machine
from probgraph.native.ir import BOOL, INTEGER, DType, Function, NoNativeForm, literal, type_of

# Each element is instructions of its own, so NumPy is quicker on a larger array.
_MOST_ELEMENTS = 1024

# The instruction for a ufunc on floats, on signed integers and on booleans.
_INSTRUCTIONS: dict[np.ufunc, tuple[str | None, str | None, str | None]] = {
    np.add: ("fadd", "add", "or"),
    np.subtract: ("fsub", "sub", None),
    np.multiply: ("fmul", "mul", "and"),
    np.divide: ("fdiv", None, None),
    np.equal: ("fcmp oeq", "icmp eq", "icmp eq"),
    np.not_equal: ("fcmp une", "icmp ne", "icmp ne"),
    np.less: ("fcmp olt", "icmp slt", "icmp ult"),
    np.less_equal: ("fcmp ole", "icmp sle", "icmp ule"),
    np.greater: ("fcmp ogt", "icmp sgt", "icmp ugt"),
    np.greater_equal: ("fcmp oge", "icmp sge", "icmp uge"),
    np.bitwise_and: (None, "and", "and"),
    np.bitwise_or: (None, "or", "or"),
    np.bitwise_xor: (None, "xor", "xor"),
}
# LLVM's intrinsic for a ufunc on floats.
_INTRINSICS: dict[np.ufunc, str] = {
    np.absolute: "fabs",
    np.sqrt: "sqrt",
    np.floor: "floor",
    np.ceil: "ceil",
    np.rint: "rint",
}
_FORMULAS: dict[np.ufunc, Callable[..., Any]] = {
    np.negative: lambda x: -0.0 - x if x.dtype.kind == "f" else 0 - x,
    np.square: lambda x: x * x,
    np.maximum: lambda x, y: _where((x > y) | (x != x) if x.dtype.kind == "f" else x > y, x, y),
    np.minimum: lambda x, y: _where((x < y) | (x != x) if x.dtype.kind == "f" else x < y, x, y),
    np.sign: lambda x: np.where(x > 0, 1, np.where(x == 0, 0, np.where(x < 0, -1, x))),
    np.isnan: lambda x: (x != x).rarely(),
    np.isinf: lambda x: abs(x) == np.inf,
    np.isfinite: lambda x: abs(x) < np.inf,
    np.invert: lambda x: x ^ ~x.dtype.type(0),
    np.logical_not: lambda x: ~x.astype(BOOL),
    np.logical_and: lambda x, y: x.astype(BOOL) & y.astype(BOOL),
    np.logical_or: lambda x, y: x.astype(BOOL) | y.astype(BOOL),
    np.logical_xor: lambda x, y: x.astype(BOOL) ^ y.astype(BOOL),
}
# They only move elements, so they work on the registers' names.
_MOVES = frozenset([np.broadcast_to, np.expand_dims, np.squeeze, np.stack, np.concatenate])
# With this hint LLVM makes a choice a branch, and the next step of a loop does not wait for it.
_RARELY = ', !prof !{{!"branch_weights", i32 1, i32 2000}}'
# A longer function has other work meanwhile, and its branches would double the time to compile it.
_LONGEST_HINTED = 250


class Symbol(NDArrayOperatorsMixin):
    """An array whose elements have `names` in some function, with `lanes` numbers in each."""

    hint = ""

    def __init__(self, function: Function, names: Any, dtype: DType, lanes: int = 1) -> None:
        self.function, self.dtype, self.lanes = function, dtype, lanes
        self.names: Array = np.asarray(names, object)
        self.shape, self.ndim, self.size = self.names.shape, self.names.ndim, self.names.size
        self.type = type_of(dtype, lanes)
        if self.size > _MOST_ELEMENTS:
            raise NoNativeForm

    @property
    def name(self) -> str:
        """That of the only element."""
        return str(self.names.item())

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        """Its value is not known yet."""
        raise NoNativeForm

    __bool__ = __index__ = __iter__ = __array__ = _refuse

    def like(self, x: Any, dtype: DType | None = None) -> Symbol:
        """A value as a Symbol with these lanes, and by default this dtype."""
        return as_symbol(self.function, x, dtype or self.dtype, self.lanes)

    def _moved(self, names: Any) -> Symbol:
        return Symbol(self.function, names, self.dtype, self.lanes)

    def _each(self, write: Callable[..., str], dtype: DType, *others: Symbol) -> Symbol:
        """An array of the names that `write` gives for those of each element of the operands."""
        names = _mapped(write, self.names, *[x.names for x in others])
        return Symbol(self.function, names, dtype, self.lanes)

    def apply(self, template: str, dtype: DType, *others: Symbol) -> Symbol:
        """Write one instruction for each element, with its operands for `{0}`, `{1}`, ..."""
        return self._each(lambda *x: self.function.value(template.format(*x)), dtype, *others)

    def intrinsic(self, name: str, *others: Any) -> Symbol:
        """One of LLVM's own functions of floats, such as "sqrt"."""
        suffix = f"{f'v{self.lanes}' * (self.lanes > 1)}f{8 * self.dtype.itemsize}"
        call = partial(self.function.call, self.type, f"llvm.{name}.{suffix}")
        operands = map(self.like, others)
        return self._each(lambda *xs: call(*((self.type, x) for x in xs)), self.dtype, *operands)

    def rarely(self) -> Symbol:
        """These booleans, with the hint that they are nearly always false."""
        marked = self._moved(self.names)
        marked.hint = _RARELY if self.lanes == 1 and len(self.function) < _LONGEST_HINTED else ""
        return marked

    def in_all_lanes(self) -> Symbol:
        """Whether one vector of booleans is true throughout."""
        name = f"llvm.vector.reduce.and.v{self.lanes}i1"
        return Symbol(self.function, self.function.call("i1", name, (self.type, self.name)), BOOL)

    def view(self, dtype: DType) -> Symbol:
        return self._converted("bitcast", dtype)

    def astype(self, dtype: Any, copy: bool = False) -> Symbol:
        old, new = self.dtype, np.dtype(dtype)
        if old == new or new.kind == "b":
            return self if old == new else self.like(self != 0, new)
        is_wider, is_signed = new.itemsize > old.itemsize or old.kind == "b", old.kind == "i"
        if old.kind != "f" and new.kind != "f":
            narrow = "trunc" if new.itemsize < old.itemsize else "bitcast"
            return self._converted(("sext" if is_signed else "zext") if is_wider else narrow, new)
        if old.kind != "f":
            return self._converted("sitofp" if is_signed else "uitofp", new)
        if new.kind == "f":
            return self._converted("fpext" if is_wider else "fptrunc", new)
        if new.kind == "u":
            raise NoNativeForm
        if new.itemsize < 4:  # NumPy goes through C's int, so a number that does not fit wraps.
            return self.astype(np.int32).astype(new)
        # LLVM leaves a number that does not fit undefined, even as an index that is checked.
        # NumPy gives what the processor does, and processors differ.
        with np.errstate(invalid="ignore"):
            of_nan, above, below = np.array([np.nan, np.inf, -np.inf], old).astype(new)
        unfit = _where(self > 0, above, _where(self < 0, below, of_nan))
        return _where(abs(self) < -float(np.iinfo(new).min), self._converted("fptosi", new), unfit)

    def _converted(self, how: str, dtype: DType) -> Symbol:
        return self.apply(f"{how} {self.type} {{0}} to {type_of(dtype, self.lanes)}", dtype)

    def reshape(self, shape: Any) -> Symbol:
        return self._moved(self.names.reshape(known(shape)))

    def transpose(self, order: Any) -> Symbol:
        return self._moved(self.names.transpose(order))

    def swapaxes(self, first: int, second: int) -> Symbol:
        return self._moved(self.names.swapaxes(first, second))

    def max(self, axis: Any, **options: Any) -> Symbol:
        return self._reduced(np.maximum, axis, **options)

    def __getitem__(self, index: Any) -> Symbol:
        entries = index if isinstance(index, tuple) else (index,)
        if any(isinstance(each, Symbol) for each in entries):
            return Memory.holding(self)[index]
        return self._moved(self.names[tuple(map(known, entries))])

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        first, *rest = arguments
        if function is np.where:
            return _where(*arguments)
        if function is np.zeros_like:
            return self.like(np.zeros(options["shape"]))
        if function not in _MOVES:
            raise NoNativeForm
        if first is self:
            return self._moved(function(self.names, *map(known, rest)))
        parts = [self.like(x, np.result_type(*(x.dtype for x in first))) for x in first]
        return parts[0]._moved(function([each.names for each in parts], *rest))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce":
            return self._reduced(ufunc, **options)
        if method == "at" and ufunc is np.add:
            memory = Memory.holding(self)
            memory.add_at(*inputs[1:])
            self.names = memory[...].names
            return None
        if method != "__call__" or options or ufunc.nout > 1 or ufunc.signature:
            raise NoNativeForm
        given: Any = [getattr(x, "dtype", type(x)) for x in inputs]
        *dtypes, result = ufunc.resolve_dtypes((*given, None))
        return _called(ufunc, result, *map(_widest(inputs).like, inputs, dtypes))

    def _reduced(
        self, ufunc: np.ufunc, axis: Any, keepdims: bool = False, dtype: Any = None, **first: Any
    ) -> Symbol:
        axes = normalize_axes((axis,) if isinstance(axis, int) else axis, self.ndim)
        x = self.astype(ufunc.reduce(np.zeros(1, self.dtype), dtype=dtype).dtype)
        moved = np.moveaxis(x.names, axes, range(len(axes)))
        terms = [x._moved(moved[at]) for at in np.ndindex(moved.shape[: len(axes)])]
        if not terms:
            raise NoNativeForm
        total: Symbol = reduce(ufunc, [*terms, *first.values()])
        return total._moved(np.expand_dims(total.names, axes)) if keepdims else total


def known(value: Any) -> Any:
    """A size or a slice, which must not depend on what is computed at run time."""
    if isinstance(value, Symbol):
        raise NoNativeForm
    if isinstance(value, slice):
        return slice(*map(known, (value.start, value.stop, value.step)))
    return value


def as_symbol(function: Function, x: Any, dtype: DType, lanes: int = 1) -> Symbol:
    """Numbers as literals, or a Symbol converted, and repeated across the lanes if need be."""
    if not isinstance(x, Symbol):
        if np.size(x) > _MOST_ELEMENTS:
            raise NoNativeForm
        write = partial(literal, dtype=dtype, lanes=lanes)
        return Symbol(function, _mapped(write, np.asarray(x).astype(dtype)), dtype, lanes)
    converted: Symbol = x.astype(dtype)
    if converted.lanes == lanes:
        return converted
    vector = type_of(dtype, lanes)
    first = converted.apply(f"insertelement {vector} poison, {converted.type} {{0}}, i32 0", dtype)
    spread = f"shufflevector {vector} {{0}}, {vector} poison, <{lanes} x i32> zeroinitializer"
    return Symbol(function, first.apply(spread, dtype).names, dtype, lanes)


def _mapped(function: Callable[..., str], *arrays: Array) -> Any:
    """A function of the arrays' elements, which are nearly always single."""
    if any(x.ndim for x in arrays):
        return np.frompyfunc(function, len(arrays), 1)(*arrays)
    return function(*[x.item() for x in arrays])


def _widest(values: Sequence[Any]) -> Symbol:
    return max((x for x in values if isinstance(x, Symbol)), key=lambda x: x.lanes)


def _called(ufunc: np.ufunc, dtype: DType, x: Symbol, *others: Symbol) -> Any:
    """A ufunc on operands that have the dtypes that it takes."""
    kind = x.dtype.kind
    instruction = dict(zip("fib", _INSTRUCTIONS.get(ufunc, ()), strict=False)).get(kind)
    if instruction and others[0].dtype == x.dtype:
        return x.apply(f"{instruction} {x.type} {{0}}, {{1}}", dtype, *others)
    if ufunc in _INTRINSICS and kind == "f":
        return x.intrinsic(_INTRINSICS[ufunc])
    if ufunc in _FORMULAS:
        return _FORMULAS[ufunc](x, *others)
    if x.lanes > 1 and ufunc in elementary.FUNCTIONS and x.dtype == np.float64:
        return elementary.FUNCTIONS[ufunc](x, *others)
    if x.lanes > 1 or (ufunc is np.power and kind != "f"):  # A power of integers may raise.
        raise NoNativeForm
    return _by_inner_loop(ufunc, dtype, x, *others)


def _by_inner_loop(ufunc: np.ufunc, dtype: DType, *inputs: Symbol) -> Symbol:
    """Call the ufunc's own C function on each element, which gives NumPy's or SciPy's bits."""
    function, dtypes = inputs[0].function, [*(x.dtype for x in inputs), dtype]
    address, data = machine.inner_loop(ufunc, dtypes)
    cells = [Memory.on_stack(function, each, ()) for each in dtypes]
    # The operands' addresses, then their strides, by which `power` knows a scalar, then the count.
    table = Memory.on_stack(function, INTEGER, (2 * len(cells) + 1,))
    entries = [
        *(x.address for x in cells),
        *(x.dtype.itemsize * bool(x.ndim) for x in inputs),
        0,
        1,
    ]
    pointers = [table.pointer, table.at(2 * len(cells)), table.at(len(cells))]
    arguments = ", ".join(f"ptr {x}" for x in [*pointers, f"inttoptr (i64 {data} to ptr)"])

    def call(*names: str) -> str:
        for place, entry in enumerate(entries):  # SciPy's functions move the addresses on.
            table.store(place, entry)
        for cell, name in zip(cells, names, strict=False):
            cell.store(0, Symbol(function, name, cell.dtype))
        function.do(f"call void inttoptr (i64 {address} to ptr)({arguments})")
        return cells[-1].load(0).name

    return inputs[0]._each(call, dtype, *inputs[1:])


def _where(condition: Any, x: Any, y: Any) -> Symbol:
    widest = _widest([condition, x, y])
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in (x, y)))
    test, yes, no = widest.like(condition, BOOL), widest.like(x, dtype), widest.like(y, dtype)
    select = f"select {test.type} {{0}}, {yes.type} {{1}}, {no.type} {{2}}{test.hint}"
    return test.apply(select, dtype, yes, no)


class Memory:
    """An array in C order at an address. Places are counted in elements, and may be Symbols."""

    def __init__(
        self, function: Function, pointer: str, dtype: DType, shape: tuple[int, ...] = ()
    ) -> None:
        self.function, self.pointer, self.dtype, self.shape = function, pointer, dtype, shape
        self.ndim, self.size = len(shape), math.prod(shape)
        self._stored = np.dtype(np.int8) if dtype.kind == "b" else dtype

    @classmethod
    def on_stack(cls, function: Function, dtype: DType, shape: tuple[int, ...]) -> Memory:
        if math.prod(shape) > _MOST_ELEMENTS:
            raise NoNativeForm
        return cls(function, function.allocate(dtype.itemsize * math.prod(shape)), dtype, shape)

    @classmethod
    def at_address(cls, address: Symbol, dtype: DType, shape: tuple[int, ...] = ()) -> Memory:
        pointer = address.function.value(f"inttoptr i64 {address.name} to ptr")
        return cls(address.function, pointer, dtype, shape)

    @classmethod
    def of_array(cls, identity: Symbol, dtype: DType, shape: tuple[int, ...] = ()) -> Memory:
        """The data of the NumPy array that has some `id`. Their address is its first field."""
        return cls.at_address(
            cls.at_address(identity + machine.OBJECT_HEAD, INTEGER).load(0), dtype, shape
        )

    @classmethod
    def holding(cls, x: Symbol) -> Memory:
        memory = cls.on_stack(x.function, x.dtype, x.shape)
        memory.assign(x)
        return memory

    @property
    def address(self) -> Symbol:
        name = self.function.value(f"ptrtoint ptr {self.pointer} to i64")
        return Symbol(self.function, name, INTEGER)

    def at(self, place: Any) -> str:
        """The pointer to one element."""
        offset = place.name if isinstance(place, Symbol) else place
        element = type_of(self._stored)
        if not offset:
            return self.pointer
        return self.function.value(f"getelementptr {element}, ptr {self.pointer}, i64 {offset}")

    def load(self, places: Any, lanes: int = 1) -> Symbol:
        """The elements at some places. Further lanes hold those that follow."""
        start = f"load {type_of(self._stored, lanes)}, ptr"
        offsets = places.names if isinstance(places, Symbol) else np.asarray(places)
        names = _mapped(lambda x: self.function.value(f"{start} {self.at(x)}, align 1"), offsets)
        return Symbol(self.function, names, self._stored, lanes).astype(self.dtype)

    def store(self, places: Any, x: Any) -> None:
        """The reverse of `load`."""
        lanes = x.lanes if isinstance(x, Symbol) else 1
        x = as_symbol(self.function, x, self.dtype, lanes).astype(self._stored)
        offsets = places.names if isinstance(places, Symbol) else places
        for offset, name in np.broadcast(offsets, x.names):
            self.function.do(f"store {x.type} {name}, ptr {self.at(offset)}, align 1")

    def assign(self, x: Any) -> None:
        if x.shape != self.shape:
            raise NoNativeForm
        self.store(self._places(...), x)

    def __getitem__(self, index: Any) -> Symbol:
        return self.load(self._places(index))

    def add_at(self, index: Any, x: Any) -> None:
        """As `np.add.at`."""
        places = as_symbol(self.function, self._places(index), INTEGER)
        terms: Any = np.broadcast_to(places.like(x, self.dtype), places.shape)
        for at in np.ndindex(places.shape):
            self.store(places[at], self.load(places[at]) + terms[at])

    def _places(self, index: Any) -> Any:
        """Those of `x[index]`. The function gives up if a computed index is out of range."""
        if index is ... and not self.shape:
            return 0
        entries = [*index] if isinstance(index, tuple) else [index]
        used = [x.ndim if getattr(x, "dtype", 0) == BOOL else x is not None for x in entries]
        shifts: list[Any] = []
        for at, entry in enumerate(entries):
            if not isinstance(entry, Symbol):
                continue
            if entry.dtype.kind != "i" or (entry.ndim and entries[1:]):
                raise NoNativeForm
            is_from_end = any(x is ... for x in entries[:at])
            axis = self.ndim - sum(used[at:]) if is_from_end else sum(used[:at])
            size, step = self.shape[axis], math.prod(self.shape[axis + 1 :])
            entry = entry.astype(INTEGER)
            for inside in ((entry >= -size) & (entry < size)).names.flat:
                self.function.require(inside)
            shift = _where(entry < 0, entry + size, entry) * step
            shifts.append(shift[(..., *[None] * (self.ndim - 1))] if entry.ndim else shift)
            entries[at] = np.zeros(entry.shape, INTEGER)
        places = np.arange(self.size).reshape(self.shape)[tuple(map(known, entries))]
        if places.size > _MOST_ELEMENTS:
            raise NoNativeForm
        return sum(shifts, places)


@contextmanager
def counting(function: Function, stop: Any, step: int = 1, start: Any = 0) -> Iterator[Symbol]:
    """Repeat what is written inside, for each number in a range."""
    counter = Memory.holding(as_symbol(function, start, INTEGER))
    with function.repeated() as end:
        count = counter[...]
        function.require((count < stop).name, end)
        yield count
        counter.assign(count + step)
