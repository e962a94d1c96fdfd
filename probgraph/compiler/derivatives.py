"""The derivatives of each row in some of its own inputs, to the third order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from probgraph import graph, ops
from probgraph.autodiff import backward
from probgraph.compiler.plans import RowFunction, hoisted
from probgraph.compiler.summand import FLOAT, pure
from probgraph.graph import Array, Program, Spec, Tensor
from probgraph.runtime import compile_program


def slopes(y: Tensor, xs: Sequence[Tensor], seed: Tensor | None = None) -> list[Tensor]:
    """The gradient of the sum of y, or of y times a seed, with zeros where it has none."""
    found = backward([y], xs, [ops.ones_like(y) if seed is None else seed])
    return [ops.zeros_like(x) if each is None else each for x, each in zip(xs, found, strict=True)]


class Staged:
    """Outputs of some data and of other inputs. What depends on the data alone is found once."""

    def __init__(self, program: Program, data: Sequence[Tensor]) -> None:
        others = [x for x in program.inputs if x not in set(data)]
        shared, rest = hoisted([*program.outputs, *program.checks], others)
        count = len(program.outputs)
        self._prepare = compile_program(Program(tuple(data), tuple(shared)))
        self._rest = compile_program(
            Program(rest.inputs, rest.outputs[:count], rest.outputs[count:])
        )

    def bound(self, data: Sequence[Array]) -> Callable[..., Sequence[Array]]:
        return partial(self._rest, *self._prepare(*data))


class RowDerivatives:
    """A function of independent rows, in which the columns at `places` are predictors that vary.

    A place is None if the function lacks that column. Each program takes the coordinates, the
    predictors, and what its description names. Second derivatives are in the order of a matrix.
    """

    def __init__(self, function: RowFunction, places: tuple[int | None, ...]) -> None:
        self._coordinates, columns = list(function.coordinates), function.columns
        self.data_places = [index for index in range(len(columns)) if index not in places]
        self._data = [columns[index] for index in self.data_places]
        with graph.scratch():
            self._predictors = [_column() if at is None else columns[at] for at in places]
            program = pure([*self._coordinates, *columns], [function.rows])
            self._value, self._checks = program.outputs[0], program.checks
            self._first = slopes(self._value, self._predictors)
            self._second = [x for each in self._first for x in slopes(each, self._predictors)]

    def _staged(self, outputs: Sequence[Tensor], *extra: Tensor) -> Staged:
        inputs = (*self._coordinates, *self._predictors, *extra)
        return Staged(Program(inputs, tuple(outputs), self._checks), self._data)

    @cached_property
    def values(self) -> Staged:
        return self._staged([self._value])

    @cached_property
    def expansion(self) -> Staged:
        """Each row's value, its first derivatives, and its second."""
        return self._staged([self._value, *self._first, *self._second])

    @cached_property
    def third(self) -> Staged:
        """Given a weight for each second derivative, the slopes of their sum in the predictors."""
        return self._pulled_back(self._second, self._predictors)

    @cached_property
    def gradient(self) -> Staged:
        """Given a weight for each output of `expansion`, their sum's slopes in the coordinates."""
        return self._pulled_back([self._value, *self._first, *self._second], self._coordinates)

    @cached_property
    def plain_gradient(self) -> Staged:
        """Given a weight for each value, their sum's slopes in the coordinates and predictors."""
        return self._pulled_back([self._value], [*self._coordinates, *self._predictors])

    def _pulled_back(self, ys: Sequence[Tensor], xs: Sequence[Tensor]) -> Staged:
        with graph.scratch():
            weights = [_column() for _ in ys]
            terms = [ops.multiply(y, weight) for y, weight in zip(ys, weights, strict=True)]
            total = graph.convert_to_tensor(ops.add_n(terms))
            return self._staged(slopes(total, xs, ops.ones_like(weights[0])), *weights)


def _column() -> Tensor:
    return graph.symbol(Spec(FLOAT, (None,)))
