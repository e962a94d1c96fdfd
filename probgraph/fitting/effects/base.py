"""What a term holds if some of its unknowns are integrated out, and the objective that gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph.compiler import Request, Sums
from probgraph.compiler.assembly import dense
from probgraph.fitting.effects.laplace import Laplace
from probgraph.fitting.reports import Record, Table, counted, data_frame, entry_rows, read_only
from probgraph.graph import Array
from probgraph.optimize import Bounds, Objective, Sum
from probgraph.optimize.differences import Differenced
from probgraph.pickling import Stored

if TYPE_CHECKING:
    from probgraph.fitting.terms import DataTerm


@dataclass(frozen=True, eq=False, repr=False)
class RandomEffects(Record):
    """The effects of one grouping, on the scale of the link. It prints as a table.

    Attributes:
        levels: The grouping's levels, in the order of the rows of `modes`.
        terms: What varies between them, in the order of its columns.
        modes: The most probable effects, given the data and the estimates.
        stderr: Their standard deviations, with the variances taken as known, and also
            the coefficients unless REML has integrated those out.
    """

    levels: tuple[Any, ...]
    terms: tuple[str, ...]
    modes: Array
    stderr: Array

    def __post_init__(self) -> None:
        vars(self).update(modes=read_only(self.modes), stderr=read_only(self.stderr))

    def to_frame(self) -> Any:
        """A pandas frame, by level, with a row for each term: term, mode and stderr."""
        columns = {"mode": self.modes.ravel(), "stderr": self.stderr.ravel()}
        index = [level for level in self.levels for _ in self.terms]
        return data_frame({"term": self.terms * len(self.levels), **columns}, index, "level")

    def _table(self) -> Table:
        names = dict.fromkeys(self.terms, tuple(map(str, self.levels)))
        columns = (dict(zip(self.terms, x.T, strict=True)) for x in (self.modes, self.stderr))
        title = f"Random effects of {counted(len(self.levels), 'level')}"
        return Table(title, [], ["effect", "mode", "std. error"], entry_rows(names, *columns))


@dataclass(frozen=True, eq=False, kw_only=True)
class Effects(Stored, ABC):
    """The term's own model is conditional on the effects: after a fit, on their modes."""

    # The rest is known after a fit. These are the modes as the inner search has them.
    modes: Array | None = None
    tables: Mapping[str, RandomEffects] = field(default_factory=dict)
    edf: Mapping[str, float] = field(default_factory=dict)
    # Coefficients that are integrated out keep their coordinates z, under the Normal log density
    # -|precision_root (z - centre)|^2 / 2, which is 0 at their best whatever the others are.
    centre: Array | None = None
    precision_root: Array | None = None

    @abstractmethod
    def laplace(self, term: DataTerm, outer: Array) -> Laplace:
        """The marginal likelihood in the `outer` coordinates."""

    @abstractmethod
    def settled(
        self, term: DataTerm, marginal: Marginal, z: Array, factor: Array
    ) -> tuple[DataTerm, Array, Array]:
        """The term at its modes; z with those; and the covariance factor, with more columns."""

    @abstractmethod
    def drawn(self, term: DataTerm, z: Array, rng: np.random.Generator) -> DataTerm:
        """The term given new random effects, which are drawn from their law."""

    @abstractmethod
    def variances(self, term: DataTerm) -> list[str]:
        """The parameters of the effects' law."""

    @abstractmethod
    def intercepts(self, term: DataTerm) -> Iterator[tuple[str, str, Array]]:
        """For each grouping that shifts its levels by a free spread: its title, the parameter of
        that spread, and each row's level.
        """

    @property
    @abstractmethod
    def description(self) -> list[str]:
        """What a table says about it."""

    @property
    def is_random(self) -> bool:
        """Whether it makes rows dependent, as smooths alone do not."""
        return True

    def penalised(self, term: DataTerm) -> Array:
        """The coordinates of smooths that are random effects."""
        return np.zeros(0, np.intp)

    def smoothing(self, term: DataTerm) -> list[str]:
        """The parameters that only say how smooth a curve is."""
        return []

    def criterion(self, term: DataTerm) -> list[tuple[str, float]]:
        """What REML integrates over: each column's label and length. Fits must share it."""
        return []

    def for_new_rows(self, covariates: Mapping[str, Any]) -> dict[str, Any]:
        """The covariates through which the modes reach new rows, given the others."""
        return {}

    def restricted(self, term: DataTerm) -> Array:
        """The coordinates that REML integrates out."""
        return np.zeros(0, np.intp)

    def integrated(self, term: DataTerm) -> Array:
        """The coordinates of smooths, and then those of REML."""
        return np.append(self.penalised(term), self.restricted(term))

    def started(self, term: DataTerm, z: Array) -> Array:
        """A start for the variances too, given the best coordinates without any effects."""
        return z


class Marginal(Sum):
    """A term's marginal log-likelihood, in all its coordinates."""

    def __init__(self, term: DataTerm, effects: Effects) -> None:
        space, every = term.space, np.arange(term.space.size)
        self.inner = effects.integrated(term)
        self.outer = outer = np.setdiff1d(every, self.inner)
        centre = space.origin if effects.centre is None else effects.centre
        self.laplace, given = effects.laplace(term, outer), term.conditional()
        self.laplace.weight, self.laplace.unit = given.weight, given.unit

        def conditional_hessian(z: Array) -> Array:
            point = centre.copy()
            point[outer] = z
            return dense(given.evaluate(Request(point, 2)).hessian[np.ix_(outer, outer)])

        bounds = Bounds(space.low[outer], space.high[outer])
        root = effects.precision_root
        normal = _Normal(centre, np.eye(space.size)[self.inner] if root is None else root)
        differenced = Differenced(self.laplace, bounds, conditional_hessian)
        super().__init__([(differenced, outer), (normal, every)])


@dataclass
class _Normal(Objective):
    centre: Array
    root: Array

    def evaluate(self, request: Request) -> Sums:
        scores = self.root @ (request.z - self.centre)
        along = self.root if request.directions is None else self.root @ request.directions
        return Sums(-scores @ scores / 2, 0.0, -scores @ self.root, -self.root.T @ along)
