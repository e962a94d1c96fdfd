"""The right-hand side of a formula: its terms, its offsets, and the names that it reads."""

import ast
import builtins
import importlib
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple, Self

from probgraph.extras import require
from probgraph.fitting.arguments import choices
from probgraph.pickling import Stored

_OFFSET = "offset"
# What a formula may take from the code around it. An array there is more likely a stray column.
_CONSTANTS = int, float, str, list, tuple, range, dict, ModuleType


def formulaic(module: str = "") -> Any:
    return require(f"formulaic{module}", "formula")


class _Name(NamedTuple):
    """A name in a formula. A bare term must be a column, and what is called cannot be one."""

    text: str
    is_term: bool = False
    is_called: bool = False


@dataclass(frozen=True, eq=False)
class Formula(Stored):
    """The text for one parameter, with the functions, constants and modules that it names."""

    parameter: str
    text: str
    constants: Mapping[str, Any]
    modules: Mapping[str, str]  # By their import paths, since a module does not pickle.

    @classmethod
    def of(cls, parameter: str, text: object, scope: Mapping[str, Any]) -> Self:
        """Parse a formula that was written where the names of `scope` are defined."""
        if not isinstance(text, str):
            raise TypeError(
                f'The formula for {parameter} must be text, such as "age + sex", but it is '
                f"{text!r}. To hold {parameter} at a value, pass it to fit in `fixed`."
            )
        bare, found = cls(parameter, text, {}, {}), {}
        bare._check_operators()
        for name, is_term, is_called in bare._names(bare.terms):
            value = (
                None if is_term or name in formulaic(".transforms").TRANSFORMS else scope.get(name)
            )
            if isinstance(value, _CONSTANTS) or (is_called and callable(value)):
                found[name] = value
        modules = {k: x.__name__ for k, x in found.items() if isinstance(x, ModuleType)}
        constants = {name: value for name, value in found.items() if name not in modules}
        formula = replace(bare, constants=constants, modules=modules)
        vars(formula)["terms"] = bare.terms
        return formula

    def error(self, problem: str) -> ValueError:
        return ValueError(f"In {self.parameter}={self.text!r}, {problem}")

    @cached_property
    def terms(self) -> Any:
        """The terms as formulaic takes them, with each `offset(x)` as the plain term `(x)`."""
        library, types = formulaic(), formulaic(".parser.types")
        try:
            terms = list(library.Formula(self.text))
        except (library.errors.FormulaicError, SyntaxError) as error:
            raise self.error(f"the syntax is wrong: {str(error).splitlines()[0]}") from None
        offsets = [each for each in terms if len(each.factors) == 1 and _is_offset(str(each))]
        if len(offsets) != sum(_is_offset(each.token) for each in self._tokens):
            raise self.error("each offset must be added once, as in x + offset(np.log(exposure)).")
        for term in offsets:
            inner = types.Factor(term.factors[0].expr.removeprefix(_OFFSET), eval_method="python")
            inner.metadata[_OFFSET] = True
            terms[terms.index(term)] = types.Term([inner])
        return formulaic(".formula").SimpleFormula(terms)

    @staticmethod
    def is_offset(term: Any) -> bool:
        return _OFFSET in term.factors[0].metadata

    @property
    def context(self) -> dict[str, Any]:
        modules = {name: importlib.import_module(path) for name, path in self.modules.items()}
        return {**self.constants, **modules}

    def columns(self, available: Collection[str], terms: Any = None) -> list[str]:
        """The columns that it reads, or that some of its terms do. Unknown names are refused."""
        defined = {*formulaic(".transforms").TRANSFORMS, *self.constants, *self.modules}
        defined.update(dir(builtins))
        found: dict[str, None] = {}
        for name, is_term, is_called in self._names(self.terms if terms is None else terms):
            if name in available and not is_called:
                found[name] = None
            elif is_called and name not in defined:
                raise self.error(f"there is no function {name!r}. Define or import it first.")
            elif is_term or name not in defined:
                raise self.error(
                    f"covariates has no column {name!r}. {choices(name, available, 'columns')}"
                )
        return list(found)

    @cached_property
    def _tokens(self) -> list[Any]:
        try:
            return list(formulaic(".parser.algos").tokenize(self.text))
        except formulaic().errors.FormulaicError as error:
            raise self.error(f"the syntax is wrong: {str(error).splitlines()[0]}") from None

    def _check_operators(self) -> None:
        operators = "".join(x.token for x in self._tokens if x.kind.value == "operator")
        if "~" in operators:
            right = self.text.partition("~")[2].strip()
            raise self.error(
                "there must be no left-hand side and no ~, since the response is fit's `data`. "
                f"Write {self.parameter}={right!r}."
            )
        if "|" in operators:
            raise self.error("| is not supported. Give each parameter a formula of its own.")
        if any(each.token == "." for each in self._tokens):
            raise self.error("the dot would include the response. Name the columns.")
        for left, right in pairwise(self._tokens):
            if left.kind.value in ("name", "python") and right.token in ("**", "^"):
                warnings.warn(
                    f"In {self.parameter}={self.text!r}, {right.token} crosses terms, and leaves "
                    f"{left.token} as it is. For a power, write I({left.token} ** 2).",
                    stacklevel=4,
                )

    @staticmethod
    def _names(terms: Iterable[Any]) -> Iterator[_Name]:
        # formulaic's own `required_variables` misses those inside stateful transforms.
        for factor in (each for term in terms for each in term.factors):
            if factor.eval_method.value == "lookup":
                yield _Name(factor.expr, is_term=True)
            elif factor.eval_method.value == "python":
                yield from _names_in_code(factor.expr)


def _is_offset(code: str) -> bool:
    return code.startswith(f"{_OFFSET}(")


def _names_in_code(code: str) -> Iterator[_Name]:
    quoted: dict[str, str] = {}
    code = formulaic(".utils.code").sanitize_variable_names(code, {}, quoted)
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                yield _Name(name, is_term=True)
            case ast.Name(name) if name in quoted:
                yield _Name(quoted[name], is_term=True)
            case ast.Name(name):
                yield _Name(name, is_called=node in called)
