"""LLVM's intermediate representation as text: types, literals, and one function's instructions."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
FLOAT, INTEGER, BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)

_TYPES = {
    BOOL: "i1",
    FLOAT: "double",
    np.dtype(np.float32): "float",
    **{np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)},
}


class NoNativeForm(Exception):
    """Some work cannot be written as machine code, and is left to NumPy."""


def type_of(dtype: DType, lanes: int = 1) -> str:
    """The type of one number, or of a vector of them."""
    if dtype not in _TYPES:
        raise NoNativeForm
    return _TYPES[dtype] if lanes == 1 else f"<{lanes} x {_TYPES[dtype]}>"


def literal(value: Any, dtype: DType, lanes: int = 1) -> str:
    """A number, in every lane. Floats of either size are written as the bits of a double."""
    text = f"0x{np.float64(value).view(np.uint64):016X}" if dtype.kind == "f" else str(int(value))
    return text if lanes == 1 else f"splat ({type_of(dtype)} {text})"


class Function:
    """The function `i64 run(ptr table)`, while it is written. It returns 0 unless it gives up.

    Whatever changes from one step of a loop to the next is kept on the stack, from where LLVM
    promotes it to registers.
    """

    def __init__(self) -> None:
        self._stack: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._names = (f"v{number}" for number in itertools.count())

    def __len__(self) -> int:
        return len(self._lines)

    def __str__(self) -> str:
        body = [*self._stack, *self._lines, "ret i64 0", "give_up:", "ret i64 1"]
        head = "define i64 @run(ptr %table) nounwind {"
        return "\n".join([*self._declarations, head, *body, "}"])

    def do(self, instruction: str) -> None:
        """Add an instruction that has no result."""
        self._lines.append(instruction)

    def value(self, instruction: str) -> str:
        """Add an instruction, and give the name of its result."""
        name = f"%{next(self._names)}"
        self.do(f"{name} = {instruction}")
        return name

    def call(self, result: str, name: str, *arguments: tuple[str, str]) -> str:
        """Call a function by name, on pairs of a type and a value."""
        self._declarations[f"declare {result} @{name}({', '.join(x for x, _ in arguments)})"] = None
        call = f"call {result} @{name}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.value(call)
        self.do(call)
        return ""

    def allocate(self, size: int) -> str:
        """A pointer to so many bytes of the stack."""
        name = f"%{next(self._names)}"
        self._stack.append(f"{name} = alloca [{size} x i8], align 8")
        return name

    def label(self) -> str:
        return next(self._names)

    def require(self, condition: str, otherwise: str = "give_up") -> None:
        """Go on if a condition holds, and else jump to a label."""
        following = self.label()
        self.do(f"br i1 {condition}, label %{following}, label %{otherwise}\n{following}:")

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        """Make what is written inside conditional."""
        end = self.label()
        self.require(condition, end)
        yield
        self.do(f"br label %{end}\n{end}:")

    @contextmanager
    def repeated(self) -> Iterator[str]:
        """Repeat what is written inside. Yields the label to jump to in order to stop."""
        start, end = self.label(), self.label()
        self.do(f"br label %{start}\n{start}:")
        yield end
        self.do(f"br label %{start}\n{end}:")
