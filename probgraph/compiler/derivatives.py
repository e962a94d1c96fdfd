"""The derivatives of each row in some of its own inputs, to the third order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Literal, TypeAlias

import numpy as np

from probgraph import graph, ops
from probgraph.autodiff import backward
from probgraph.compiler.designs import predicted, projected
from probgraph.compiler.plans import RowFunction
from probgraph.compiler.polynomials import Expander
from probgraph.compiler.reference import hoisted, pulled_back
from probgraph.compiler.rewrites import Peephole
from probgraph.compiler.row import Row
from probgraph.compiler.staging import Stage, in_every_row
from probgraph.compiler.summand import FLOAT, NOT_ASKED, NoPlan
from probgraph.graph import Array, Program, Spec, Tensor
from probgraph.runtime import compile_program

# "values": each row's value.
# "expansion": that, its first derivatives in the predictors, and its second, as a flattened matrix.
# "third": given a weight for each of the second, the slopes of their sum in the predictors.
# "gradient": given a weight for all that "expansion" gives, the gradient of their sum.
# "plain_gradient": given a weight for the value, its gradient and its slopes in the predictors.
# "magnitude": each row's value, and the size of the terms that cancel in it.
Task: TypeAlias = Literal["values", "expansion", "third", "gradient", "plain_gradient", "magnitude"]
# From the coordinates, and the predictors and weights, to a gradient and outputs for each row.
# It gives None if an assumption fails.
Bound: TypeAlias = Callable[[Array, Sequence[Array]], tuple[Array, Sequence[Array]] | None]
_Binder: TypeAlias = Callable[[Sequence[Array]], Bound]


def slopes(y: Tensor, xs: Sequence[Tensor], seed: Tensor | None = None) -> list[Tensor]:
    """The gradient of the sum of y, or of y times a seed, with zeros where it has none."""
    return pulled_back([y], xs, [ops.ones_like(y) if seed is None else seed])


class Staged:
    """Outputs of some data and of other inputs. What depends on the data alone is found once."""

    def __init__(self, program: Program, data: Sequence[Tensor]) -> None:
        others = [x for x in program.inputs if x not in set(data)]
        shared, rest = hoisted([*program.outputs, *program.checks], others)
        outputs, checks = rest.outputs[: len(program.outputs)], rest.outputs[len(program.outputs) :]
        self._prepare = compile_program(Program(tuple(data), tuple(shared)))
        self._rest = compile_program(Program(rest.inputs, outputs, checks))

    def bound(self, data: Sequence[Array]) -> Callable[..., Sequence[Array]]:
        return partial(self._rest, *self._prepare(*data))


class RowDerivatives(ABC):
    """A function of independent rows, in which the columns at `places` are predictors that vary.

    A place is None if the function lacks that column. As for sums, it is compiled in two ways.
    """

    _value: Tensor
    _variables: Sequence[Tensor]  # Those in which the gradient is taken.

    def __init__(self, columns: Sequence[Tensor], places: Sequence[int | None], spec: Spec) -> None:
        self._data_places = [index for index in range(len(columns)) if index not in places]
        self._data, self._binders = [columns[i] for i in self._data_places], dict[Task, _Binder]()
        self._predictors = [graph.symbol(spec) if at is None else columns[at] for at in places]
        self._weights = [graph.symbol(spec) for _ in range(1 + len(places) + len(places) ** 2)]

    def bound(self, task: Task, block: Sequence[Array]) -> Bound:
        """A task for one block of the function's columns."""
        if task not in self._binders:
            with graph.scratch():
                self._binders[task] = self._compiled(*self._outputs(task))
        return self._binders[task]([block[index] for index in self._data_places])

    def _outputs(self, task: Task) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """The inputs for each row, the gradient, and the outputs for each row."""
        predictors, value = self._predictors, self._value
        if task == "values":
            return predictors, [], [value]
        first = [] if task == "plain_gradient" else self._slopes([value], predictors)
        second = [x for each in first for x in self._slopes([each], predictors)]
        if task == "expansion":
            return predictors, [], [value, *first, *second]
        ys = second if task == "third" else [value, *first, *second]
        weights = self._weights[: len(ys)]
        variables = [] if task == "third" else self._variables
        found = self._slopes(ys, [*variables, *predictors * (task != "gradient")], weights)
        return [*predictors, *weights], found[: len(variables)], found[len(variables) :]

    @abstractmethod
    def _slopes(
        self, ys: list[Tensor], xs: list[Tensor], seeds: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        """Those of a weighted sum of the ys; without seeds, of the only one."""

    @abstractmethod
    def _compiled(
        self, inputs: list[Tensor], gradient: list[Tensor], rows: list[Tensor]
    ) -> _Binder: ...


class ReferenceDerivatives(RowDerivatives):
    """They always serve."""

    def __init__(self, function: RowFunction, places: Sequence[int | None]) -> None:
        self._summand = summand = function.plans("exact", weighted=False).summand
        self._value, self._variables = summand.rows, summand.coordinates
        with graph.scratch():
            super().__init__(summand.columns, places, Spec(FLOAT, (None,)))

    def _slopes(
        self, ys: list[Tensor], xs: list[Tensor], seeds: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        terms = [ops.multiply(y, seed) for y, seed in zip(ys, seeds, strict=True)] if seeds else ys
        total = graph.convert_to_tensor(ops.add_n(terms))
        return slopes(total, xs, ops.ones_like(seeds[0]) if seeds else None)

    def _compiled(
        self, inputs: list[Tensor], gradient: list[Tensor], rows: list[Tensor]
    ) -> _Binder:
        summand, count = self._summand, len(gradient)
        program = Program((*self._variables, *inputs), (*gradient, *rows), summand.checks)
        staged = Staged(program, self._data)

        def run(
            function: Callable[..., Sequence[Array]], z: Array, given: Sequence[Array]
        ) -> tuple[Array, Sequence[Array]]:
            found = function(*summand.split(z), *given)
            return np.concatenate(found[:count], None) if count else NOT_ASKED, found[count:]

        return lambda data: partial(run, staged.bound(data))


class SpecialisedDerivatives(RowDerivatives):
    """Those of one row, under the assumptions of `Speculation`. Raises NoPlan."""

    def __init__(self, function: RowFunction, places: Sequence[int | None]) -> None:
        summand = function.plans("exact", weighted=False).summand
        with graph.scratch():
            self._row = row = Row(summand, [summand.columns[at] for at in places if at is not None])
            super().__init__(row.columns, places, Spec(FLOAT, ()))
        if row.chain_rule:
            raise NoPlan("some coordinates are derived")
        self._dependence, self._speculation = row.dependence, row.speculation
        self._value, self._variables = row.value, row.variables
        self._dependence.add([*self._predictors, *self._weights], per_row=True)

    def _outputs(self, task: Task) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        if task != "magnitude":
            return super()._outputs(task)
        expander = Expander(self._dependence.is_per_row, self._speculation.simplify, True)
        sizes = [abs(reduce(ops.multiply, atoms, x)) for atoms, x in expander.terms(self._value)]
        return self._predictors, [], [self._value, reduce(ops.add, sizes, graph.constant(0.0))]

    def _slopes(
        self, ys: list[Tensor], xs: list[Tensor], seeds: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        found = backward(ys, xs, seeds or [graph.constant(1.0)])
        return [graph.constant(0.0) if x is None else self._speculation.simplify(x) for x in found]

    def _compiled(
        self, inputs: list[Tensor], gradient: list[Tensor], rows: list[Tensor]
    ) -> _Binder:
        known, row = self._dependence, self._row
        checks = [
            in_every_row(x, known) if known.is_per_row(x) else x
            for x in self._speculation.assumptions
        ]
        sections = [[*map(Peephole(known).simplify, each)] for each in (checks, gradient, rows)]
        from_data, from_scalars = known.frontiers([x for each in sections for x in each])
        data = Stage(self._data, [each.design for each in row.predictors], from_data)
        scalars = Stage(row.scalars, from_scalars)
        rest = Stage(
            [*from_scalars, *(x.symbol for x in row.predictors), *inputs, *from_data], *sections
        )
        at = row.positions
        places = [each.positions for each in row.predictors]

        def run(
            prepared: Sequence[Array], z: Array, given: Sequence[Array]
        ) -> tuple[Array, Sequence[Array]] | None:
            designs, arrays = (prepared[each] for each in data.sections)
            linear = (predicted(x, z[own]) for x, own in zip(designs, places, strict=True))
            found = rest.function(*scalars.function(*z[at]), *linear, *given, *arrays)
            holds, parts, rows = (found[each] for each in rest.sections)
            if not all(holds):
                return None
            total = np.zeros(len(z))
            if parts:
                total[at] = [np.broadcast_to(x, given[0].shape).sum() for x in parts[: len(at)]]
                for design, own, part in zip(designs, places, parts[len(at) :], strict=True):
                    np.add.at(total, own, projected(design, len(own), part))
            return total, rows

        return lambda columns: partial(run, data.function(*columns))
