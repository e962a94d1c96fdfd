"""What a user writes: a family, a formula for some of its parameters, and their links."""

import sys
from collections import ChainMap
from collections.abc import Collection, Mapping
from typing import Any

from probgraph.distributions import Distribution
from probgraph.distributions.compound.family import parametrisations, usual_names
from probgraph.distributions.scipy_families import adopted
from probgraph.fitting.arguments import as_mapping, choices, name_of, with_usage
from probgraph.fitting.model import argument_names, is_family
from probgraph.fitting.regression.formula import Formula
from probgraph.fitting.regression.links import Link
from probgraph.pickling import State, Stored, restored_kind, stored_kind


class Regression(Stored):
    """A family in which some parameters depend on the columns of a data frame.

    `pg.Regression(dist.Weibull, scale="age + sex")` says that log(scale) is linear in those
    columns. Pass the frame to `fit` as `covariates`. It needs the `formula` extra.

    Args:
        family: A family, one made by `.of`, or a function that returns a law. A function's other
            arguments come from the frame's columns, `init` or `fixed`.
        links: By parameter, "identity", "log", "logit", "probit", "cloglog", "inverse", or a
            bijector from the predictor to the parameter. The default follows its range.
        **formulas: By parameter, a right-hand side in formulaic's language, in which `offset(x)`
            adds x with a coefficient of one, `(1 + x | site)` is a random effect, and `s(x, k=10)`
            a smooth. A parameter without a formula is one free number.

    Examples:
        >>> model = pg.Regression(dist.Poisson, rate="shift")
        >>> shifts = {"shift": ["day", "day", "night", "night"]}
        >>> result = pg.fit(model, [1, 3, 5, 7], covariates=shifts)
        >>> print(f"{np.exp(result.params['rate[shift[T.night]]']):.2f}")
        3.00
    """

    @with_usage(
        'Name the parameter that a formula is for, as in Regression(dist.Weibull, scale="age"). '
        "The response is the `data` of fit."
    )
    def __init__(
        self, family: Any, *, links: Mapping[str, Any] | None = None, **formulas: str
    ) -> None:
        family = adopted(family)
        if not (isinstance(family, Distribution) or callable(family)):
            raise TypeError(
                "family must be a family such as dist.Normal, or a function that returns a law, "
                f'but it is {family!r}. The call is Regression(dist.Normal, loc="x + z").'
            )
        self._name, self._family = name_of(family), _written_with(family, formulas)
        for name in (name for name in formulas if self._usual(name) in self._never_free):
            raise ValueError(
                f"{self._name}'s {name} is never estimated, so it takes no formula. Pass it to fit "
                f"as fixed={{{name!r}: column}}."
            )
        if len(set(map(self._usual, formulas))) < len(formulas):
            raise ValueError(f"{' and '.join(formulas)} hold two forms of one parameter. Keep one.")
        caller = sys._getframe(2)  # Beyond that of `with_usage`.
        scope = ChainMap(caller.f_locals, caller.f_globals)
        self._formulas: dict[str, Formula] = {}
        for name, text in formulas.items():
            self._formulas[name] = Formula.of(name, text, scope)
        self._links = {k: Link.of(x, k) for k, x in as_mapping(links, "links").items()}
        for name in self._links:
            if name not in formulas:
                raise ValueError(
                    f"links names {name!r}, which has no formula. "
                    + choices(name, formulas, "parameters with one")
                )
            if (usual := self._usual(name)) != name:
                raise ValueError(f"{name} has a link in its name. Give the formula to {usual}.")

    def __repr__(self) -> str:
        given = [f"{name}={each.text!r}" for name, each in self._formulas.items()]
        given += [f"links={ {k: x.given for k, x in self._links.items()} }"] * bool(self._links)
        return f"Regression({', '.join([self._name, *given])})"

    @property
    def __name__(self) -> str:
        sides = [f"{name} ~ {' '.join(x.text.split())}" for name, x in self._formulas.items()]
        return f"{self._name}({', '.join(sides)})" if sides else self._name

    def _stored_state(self) -> State:
        return vars(self) | {"_family": stored_kind(self._family)}

    @classmethod
    def _from_stored(cls, state: State) -> "Regression":
        return super()._from_stored(state | {"_family": restored_kind(state["_family"])})

    @property
    def _is_function(self) -> bool:
        return not (is_family(self._family) or isinstance(self._family, Distribution))

    @property
    def _declared(self) -> Mapping[str, Any]:
        """How a family or an instance declares each parameter."""
        family = self._family
        return family._declarations() if is_family(family) else family._declared()

    @property
    def _never_free(self) -> list[str]:
        return [] if self._is_function else [k for k, x in self._declared.items() if not x.free]

    @property
    def _arguments(self) -> list[str] | None:
        """The names of its parameters, each in the form that has the formula."""
        if (names := argument_names(self._family)) is None:
            return None
        written = {self._usual(name): name for name in self._formulas}
        groups = [
            f"{k}.{':'.join(x.columns)}" for k, each in self._formulas.items() for x in each.bars
        ]
        variances = [f"{group}.{part}" for group in groups for part in ("sd", "correlation")]
        return [written.get(name, name) for name in names] + variances

    def _is_variance(self, name: str) -> bool:
        """Whether a name is meant for the law of a formula's random effects."""
        owners = [key for key, each in self._formulas.items() if each.has_effects]
        return name.startswith(tuple(key + mark for key in owners for mark in ".["))

    def _usual(self, name: str) -> str:
        """The parameter that a name gives, as `logits` gives `probs`."""
        return usual_names(self._family).get(name, name) if is_family(self._family) else name


def _written_with(family: Any, names: Collection[str]) -> Any:
    """The first of a family's parametrisations that has all these parameters."""
    if is_family(family):
        forms = [(each, list(usual_names(each))) for each in parametrisations(family, names)]
    else:
        forms = [(family, [*names] if (own := argument_names(family)) is None else own)]
    for form, known in forms:
        if set(names) <= set(known):
            return form
    every = dict.fromkeys(name for _, known in forms for name in known)
    for name in (name for name in names if name not in every):
        owner, is_wrapper = name_of(family), isinstance(family, type) and hasattr(family, "of")
        hint = f" For those of a law inside it, use dist.{owner}.of(...)." * is_wrapper
        raise ValueError(
            f"{owner} has no parameter {name!r}. {choices(name, every, 'parameters')}{hint}"
        )
    ways = " or with ".join(", ".join(form._declarations()) for form, _ in forms)
    raise ValueError(
        f"{name_of(family)} is written with {ways}, but the formulas are for {', '.join(names)}. "
        "Keep to one of those."
    )
