"""The parameters of a model function that `random` names, integrated against their priors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from probgraph import graph, ops
from probgraph.compiler import FLOAT, NOT_ASKED, Sums
from probgraph.compiler.derivatives import Staged, slopes
from probgraph.distributions import Distribution
from probgraph.distributions.scipy_families import adopted
from probgraph.fitting.arguments import briefly, choices
from probgraph.fitting.effects.base import Effects, Marginal, RandomEffects
from probgraph.fitting.effects.laplace import Expansion, Laplace, Mode
from probgraph.fitting.evaluation import blocks_of
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.labels import AxisNames
from probgraph.fitting.model import Model
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.terms import DataTerm, FunctionTerm
from probgraph.graph import Array, Program, Spec, Tensor, Value
from probgraph.optimize import Bounds
from probgraph.optimize.sparse import Pattern
from probgraph.runtime import compile_program

# A prior's positive parameter is never taken below this share of its start, where a scale is as
# good as 0 and the prior still has a density.
_LEAST_SHARE = 1e-8
# The information has entries that are not yet known if a product with it is off by this share.
_MISSED = 1e-8
# Finding those entries takes a pass for each effect. This many rows in all take about a minute.
_MOST_VISITED = 2**32
# Where the information is not definite, these shares of each row's other entries join its diagonal.
_SHIFTS = 0.0, 0.01, 0.1, 1.01


@dataclass(frozen=True, eq=False)
class ConditionalModel(Model):
    """A model, given values for its random parameters. It ignores those of their priors."""

    whole: Model = field(kw_only=True)
    given: Mapping[str, Array] = field(kw_only=True)

    def _call(self, params: Mapping[str, Value], covariates: Mapping[str, Value]) -> Distribution:
        values: dict[str, Any] = dict(self.given)
        if any(isinstance(x, Tensor) for x in (*params.values(), *covariates.values())):
            values = {name: graph.convert_to_tensor(x) for name, x in values.items()}
        values |= params
        return self.whole._call({k: values[k] for k in self.whole.space.start}, covariates)

    def axis_names(self) -> AxisNames:
        return self.whole.axis_names()


def integrated_out(joint: JointLikelihood, random: Any) -> JointLikelihood:
    """The marginal likelihood of the parameters other than those in `random`."""
    is_listed = isinstance(random, Iterable) and not isinstance(random, str)
    listed: list[Any] = list(random) if is_listed else [random] * bool(random)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"random must be a name or a list of names, but it is {briefly(random)}.")
    if not (names := list(dict.fromkeys(listed))):
        return joint
    (term,), space, model = joint.data, joint.space, joint.data[0].model
    if joint.predictors or not model.is_function:
        raise ValueError(
            "random names the parameters of a model function. In a pg.Regression, write the "
            'effect in the formula, as in "x + (1 | site)".'
        )
    for name in names:
        if name not in space.slots:
            raise ValueError(
                f"random names {name!r}, which is not in init. "
                + choices(str(name), space.slots, "parameters")
            )
        if name not in [each.target for each in joint.priors]:
            raise ValueError(
                f"random names {name!r}, which has no prior to be integrated against. Pass one, "
                f"such as prior={{{name!r}: lambda sd: dist.Normal(0.0, sd)}}, with sd in init."
            )
        if space.slots[name].tie:
            raise ValueError(
                f"random names {name!r}, which must be {space.constraints[name].description}. "
                "Name unconstrained numbers, and build it from those in the model."
            )
    own = tuple(each for each in joint.priors if set(each.space.start) & set(names))
    for each in (each for each in own if each.target not in names):
        raise ValueError(
            f"{each.name} depends on a random effect. Name {each.target} in random too."
        )
    inner = space.subspace(sorted(names, key=lambda name: -space.start[name].size))
    outer = space.subspace(name for name in space.start if name not in names)
    own_fields = {each.name: getattr(model, each.name) for each in fields(Model)}
    given = {name: inner.start[name] for name in names}
    rows = term.observations.in_memory("random")
    effects = NamedEffects(space=inner, priors=own)
    conditional = replace(ConditionalModel(**own_fields, whole=model, given=given), space=outer)
    term = replace(term, model=conditional, observations=rows, effects=effects)
    priors = tuple(each for each in joint.priors if each not in own)
    return replace(joint, space=outer, terms=(term,), priors=priors)


@dataclass(frozen=True, eq=False, kw_only=True)
class NamedEffects(Effects):
    """A bounded effect is integrated on its log or logit scale."""

    space: ParameterSpace
    priors: tuple[FunctionTerm, ...]

    @property
    def description(self) -> list[str]:
        names = ", ".join(self.space.start)
        return [f"Marginal likelihood by Laplace's approximation, over {names}."]

    @property
    def _bounds(self) -> Bounds:
        return Bounds(self.space.low, self.space.high)

    @property
    def _places(self) -> Array:
        """Where the inner search keeps each coordinate: with the longest axis, the levels, last."""
        order = []
        for _, span, shape, _ in self.space.slots.values():
            positions = np.arange(span.start, span.stop).reshape(shape or 1)
            order.append(np.moveaxis(positions, int(np.argmax(positions.shape)), -1).ravel())
        return np.argsort(np.concatenate(order))

    def variances(self, term: DataTerm) -> list[str]:
        return [name for name in term.space.start if name not in _whole(term).space.start]

    def intercepts(self, term: DataTerm) -> Iterator[tuple[str, str, Array]]:
        lookups, variances = _whole(term).lookups, self.variances(term)
        for prior in self.priors:
            spreads = [k for k in prior.space.start if k in variances]
            spreads = [k for k in spreads if (term.space.low[term.space.mask([k])] == 0).all()]
            shape = self.space.start[prior.target or ""].shape
            for name, position, size in lookups.direct() if lookups and spreads else ():
                if size and shape == (size,):
                    column = term.observations.covariates[name]
                    codes = column.reshape(len(column), -1)[:, position].astype(np.intp) % size
                    yield name, spreads[0], codes

    def laplace(self, term: DataTerm, outer: Array) -> Laplace:
        start = self._bounds.unconstrain(self.space.origin)[np.argsort(self._places)]
        start = start if self.modes is None else self.modes
        is_floored = term.space.mask(self.variances(term)) & (term.space.low == 0)
        floor = np.where(is_floored, _LEAST_SHARE * term.space.origin, -np.inf)
        with graph.scratch():
            z, u = (graph.symbol(Spec(FLOAT, (x.size,))) for x in (term.space, self.space))
            parts = self._log_density(term, z, u)
            return _GraphLaplace(parts, z, u, start, floor, len(term.observations))

    def _log_density(self, term: DataTerm, z: Tensor, u: Tensor) -> list[Tensor]:
        """Its parts: those of the rows, of the priors, and of the change to the scale of u."""
        values: dict[str, Any] = {}
        parts, whole = [], _whole(term)
        for name, span, shape, _ in term.space.slots.values():
            values[name] = ops.reshape(z[span], shape)
        for name, span, shape, _ in self.space.slots.values():
            raw = graph.convert_to_tensor(ops.reshape(ops.gather(u, self._places[span]), shape))
            values[name] = graph.convert_to_tensor(self.space.constraints[name].constrain(raw))
            if values[name] is not raw:
                parts.append(ops.reduce_sum(ops.log(abs(slopes(values[name], [raw])[0]))))
        for _, function, block in blocks_of(whole, term.observations, len(term.observations)):
            plan = function.plans("exact", len(block) > len(function.columns)).reference
            parts.append(plan.total([values[name] for name in whole.space.start], block))
        for prior in self.priors:
            plan = prior.rows.plans("exact", weighted=False).reference
            parts.append(plan.total([values[name] for name in prior.space.start], []))
        return list(map(graph.convert_to_tensor, parts))

    def settled(
        self, term: DataTerm, marginal: Marginal, z: Array, factor: Array
    ) -> tuple[DataTerm, Array, Array]:
        if (mode := marginal.laplace.mode(z)) is None:
            return term, z, factor
        every = self._places
        values, rates, _ = self._bounds.expand(mode.effects[every])
        errors = self.space.params(abs(rates) * np.sqrt(mode.factor.inverse_at(every, every)))
        modes, names, tables = self.space.params(values), term.model.axis_names(), {}
        for name, value in modes.items():
            count = len(np.atleast_1d(value))
            numbers = [np.reshape(x, (count, -1)) for x in (value, errors[name])]
            columns = range(numbers[0].shape[1])
            terms = tuple(f"{name}[:, {j}]" for j in columns) if value.ndim > 1 else (name,)
            tables[name] = RandomEffects(tuple(names.get(name, range(count))), terms, *numbers)
        effects = replace(self, modes=mode.effects, tables=tables)
        return replace(_given(term, modes), effects=effects), z, factor

    def drawn(self, term: DataTerm, z: Array, rng: np.random.Generator) -> DataTerm:
        values, waiting = term.space.params(z), list(self.priors)
        while waiting:
            ready = (x for x in waiting if set(x.space.start) - {x.target} <= values.keys())
            if (prior := next(ready, None)) is None or prior.target is None:
                raise ValueError(
                    "The priors of the random effects depend on each other in a circle."
                )
            waiting.remove(prior)
            shape, law = self.space.slots[prior.target].shape, prior.source
            others = {name: values[name] for name in prior.space.start if name != prior.target}
            law = law if isinstance(law, Distribution) else adopted(law(**others, **prior.fixed))
            if law.event_shape:
                drawn = len(law.batch_shape or ()) + len(law.event_shape)
                values[prior.target] = law.sample(shape[: len(shape) - drawn], seed=rng)
            else:
                values[prior.target] = law.quantile(rng.random(shape))
        return _given(term, {name: values[name] for name in self.space.start})


def _whole(term: DataTerm) -> Model:
    assert isinstance(term.model, ConditionalModel)
    return term.model.whole


def _given(term: DataTerm, values: Mapping[str, Array]) -> DataTerm:
    assert isinstance(term.model, ConditionalModel)
    return replace(term, model=replace(term.model, given=values))


class _GraphLaplace(Laplace):
    """For any graph. Columns of the information that share no row are measured in one product.

    Its pattern starts diagonal, and grows whenever a further product shows that it must.
    """

    def __init__(
        self, parts: Sequence[Tensor], z: Tensor, u: Tensor, start: Array, floor: Array, rows: int
    ) -> None:
        super().__init__(start)
        self._rows, total = rows, graph.convert_to_tensor(ops.add_n(parts))
        left, right = graph.symbol_like(u), graph.symbol_like(u)
        magnitude = graph.convert_to_tensor(ops.add_n([abs(each) for each in parts]))
        (gradient,) = slopes(total, [u])
        (product,) = slopes(gradient, [u], right)
        moved = graph.convert_to_tensor(total + ops.reduce_sum(gradient * left))
        self._total = compile_program(Program((z, u), (total,)))
        self._first = compile_program(Program((z, u), (total, magnitude, gradient)))
        self._second = Staged(Program((z, u, right), (product,)), [z, u])
        third = tuple(slopes(product, [z, u], left))
        self._third = Staged(Program((z, u, left, right), third), [z, u])
        self._moved = compile_program(Program((z, u, left), tuple(slopes(moved, [z]))))
        self._floor, self._probe = floor, np.random.default_rng(0).uniform(1, 2, len(start))
        every = np.arange(len(start))
        self.pattern, self._colours = Pattern(every, every, len(start)), 0 * every

    def _place(self, z: Array) -> None:
        self._z = np.maximum(z, self._floor)

    def _value(self, effects: Array) -> float:
        return float(self._total(self._z, effects)[0])

    def _expanded(self, effects: Array) -> Expansion:
        value, magnitude, gradient = self._first(self._z, effects)
        times = self._second.bound([self._z, effects])
        matrix = self.pattern.matrix(values := self._measured(times))
        miss = abs(matrix @ self._probe + times(self._probe)[0])
        if np.isfinite(miss).all() and (miss > _MISSED * (abs(matrix) @ self._probe)).any():
            self._widen(times)
            values = self._measured(times)
        return Expansion(float(value), float(magnitude), gradient, values)

    def _measured(self, times: Callable[..., Sequence[Array]]) -> Array:
        colours, pattern = self._colours, self.pattern
        products = np.array([times(1.0 * (colours == x))[0] for x in range(colours.max() + 1)])
        return np.asarray(-products[colours[pattern.columns], pattern.rows])

    def _widen(self, times: Callable[..., Sequence[Array]]) -> None:
        old, size = self.pattern, self.pattern.size
        if size * max(size, self._rows) > _MOST_VISITED:
            raise ValueError(
                f"random has {size:,} effects, and some share a row or a prior. Finding which "
                f"takes a pass over the {self._rows:,} rows for each, and the limit is "
                f"{_MOST_VISITED:,} rows in all. Use fewer levels, or a pg.Regression with a "
                'formula such as "x + (x | site)".'
            )
        filled = [np.flatnonzero(times(np.eye(1, size, j)[0])[0]) for j in range(size)]
        rows = np.concatenate([old.rows, *filled])
        columns = np.append(old.columns, np.repeat(np.arange(size), list(map(len, filled))))
        known = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (size, size))
        known = known + known.T
        self.pattern, self._colours = Pattern(*known.nonzero(), size), np.full(size, -1)
        conflicts = known @ known
        for j, others in enumerate(np.split(conflicts.indices, conflicts.indptr[1:-1])):
            self._colours[j] = np.setdiff1d(np.arange(len(others)), self._colours[others])[0]

    def _information(self, curvature: Array) -> Array:
        return curvature

    def _stand_ins(self, curvature: Array) -> Iterator[Array]:
        rows, is_diagonal = self.pattern.rows, self.pattern.rows == self.pattern.columns
        others = np.bincount(rows, abs(curvature) * ~is_diagonal)[rows]
        return (np.where(is_diagonal, abs(curvature) + x * others, curvature) for x in _SHIFTS)

    def _integral(self, mode: Mode, order: int) -> Sums:
        now, pattern, z = mode.expansion, self.pattern, self._z
        change = (pattern.size * np.log(2 * np.pi) - mode.factor.log_determinant) / 2
        sums = Sums(now.value + change, now.magnitude + abs(change), NOT_ASKED, NOT_ASKED)
        if not order:
            return sums
        halves = np.zeros((self._colours.max() + 1, pattern.size))
        inverse = mode.factor.inverse_at(pattern.rows, pattern.columns)
        halves[self._colours[pattern.columns], pattern.rows] = inverse / 2
        third = self._third.bound([z, mode.effects])
        parts = [third(half, 1.0 * (self._colours == x)) for x, half in enumerate(halves)]
        direct, pull = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        move = mode.factor.solve(pull + now.gradient)
        return sums._replace(gradient=direct + self._moved(z, mode.effects, move)[0])
