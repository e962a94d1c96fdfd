"""Chooses which products of rows to form, so that every monomial is one dot product."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable

from probgraph.fitting.likelihood.polynomials import Monomial
from probgraph.graph import Tensor

# A monomial as the sorted numbers of its atoms, which can be compared.
_Product = tuple[int, ...]
_Split = tuple[_Product, _Product]
# The splits considered for one product, and in the whole search.
_MOST_SPLITS, _MOST_EFFORT = 64, 20_000


class Products:
    """A greedy plan: it forms the product that completes the most monomials, within a budget."""

    def __init__(self, monomials: Iterable[Monomial], is_data: Callable[[Tensor], bool]) -> None:
        self._numbers: dict[Tensor, int] = {}
        wanted = list(map(self._numbered, monomials))
        self._made: dict[_Product, Tensor] = {(i,): atom for atom, i in self._numbers.items()}
        self._data = {number for atom, number in self._numbers.items() if is_data(atom)}
        self._splits: dict[_Product, list[_Split]] = {}
        effort = 0
        while wanted := [each for each in wanted if len(each) > 1 and not self._split(each)]:
            effort += sum(len(self._ways(each)) for each in wanted)
            if effort > _MOST_EFFORT:
                break
            self._make(self._most_useful(wanted))

    def factors(self, monomial: Monomial) -> list[Tensor]:
        """At most two Tensors whose product is one of the monomials."""
        product = self._numbered(monomial)
        return self._factors(product) if len(product) > 1 else list(monomial)

    def _numbered(self, monomial: Monomial) -> _Product:
        return tuple(sorted(self._numbers.setdefault(x, len(self._numbers)) for x in monomial))

    def _is_free(self, product: _Product) -> bool:
        """Whether a product exists, or would be formed only once for the whole fit."""
        return product in self._made or self._data.issuperset(product)

    def _ways(self, product: _Product) -> list[_Split]:
        if product not in self._splits:
            self._splits[product] = _splits(product)
        return self._splits[product]

    def _split(self, product: _Product) -> _Split | None:
        """Two free factors."""
        free = self._is_free
        return next((way for way in self._ways(product) if free(way[0]) and free(way[1])), None)

    def _make(self, product: _Product) -> Tensor:
        if product not in self._made:
            left, right = self._factors(product)
            self._made[product] = left * right
        return self._made[product]

    def _factors(self, product: _Product) -> list[Tensor]:
        return [self._make(each) for each in self._split(product) or (product[:-1], product[-1:])]

    def _most_useful(self, wanted: list[_Product]) -> _Product:
        # Short monomials count most: the long ones, of the Hessian, are often their products.
        uses: Counter[_Product] = Counter()
        for product in wanted:
            for factor, rest in self._ways(product):
                if not self._is_free(factor):
                    completes = rest == factor or self._is_free(rest)
                    uses[factor] += (8 if completes else 1) * 720 // len(product) ** 2
        ranked = [each for each, _ in uses.most_common()]
        return next(filter(self._split, ranked), ranked[0])


def _splits(product: _Product) -> list[_Split]:
    """The ways to write a product as a factor times the rest."""
    runs = [tuple(run) for _, run in itertools.groupby(product)]
    cuts = [[(run[:count], run[count:]) for count in range(len(run) + 1)] for run in runs]
    choices = itertools.islice(itertools.product(*cuts), _MOST_SPLITS)
    ways = ([sum(side, ()) for side in zip(*choice, strict=True)] for choice in choices)
    proper = [(factor, rest) for factor, rest in ways if factor and rest]
    return list(dict.fromkeys([*proper, *((rest, factor) for factor, rest in proper)]))
