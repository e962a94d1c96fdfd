"""The right-hand side of a formula: its terms, its offsets, and the names that it reads."""

import ast
import builtins
import importlib
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any, NamedTuple, Self

from probgraph.extras import require
from probgraph.fitting.arguments import choices
from probgraph.pickling import Stored

_OFFSET, SMOOTH = "offset", "s"
# What a formula may take from the code around it. An array there is more likely a stray column.
_CONSTANTS = int, float, str, list, tuple, range, dict, ModuleType
# What to write for the functions of R's formulas that formulaic lacks.
_INSTEAD = {
    "factor": "Write C(x).",
    "relevel": "Write C(x, Treatment('reference')).",
    "strata": "Give another parameter a formula, as in concentration='x'.",
    "cluster": "Leave it out, and call result.robust(column).",
    "frailty": "Write (1 | x).",
    "ns": "Write cr(x, df=4), or s(x).",
    "sqrt": "Write np.sqrt(x).",
}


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
        every = [*bare.terms, *(term for bar in bare.bars for term in bar.terms.terms)]
        for name, is_term, is_called in bare._names(every):
            is_known = name in formulaic(".transforms").TRANSFORMS or (is_called and name == SMOOTH)
            value = None if is_term or is_known else scope.get(name)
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
            terms = list(library.Formula(self._split[0]))
        except (library.errors.FormulaicError, SyntaxError) as error:
            raise self._syntax_error(error) from None
        offsets = [each for each in terms if len(each.factors) == 1 and _is_offset(str(each))]
        for term in terms:
            calls = sum(x.is_called and x.text == SMOOTH for x in self._names([term]))
            if calls > bool(smooth_title(str(term)) and len(term.factors) == 1):
                raise self.error(
                    f"a smooth must be added on its own, as in z + s(x), not as {term}."
                )
        if len(offsets) != sum(_is_offset(each.token) for each in self._tokens):
            raise self.error("each offset must be added once, as in x + offset(np.log(exposure)).")
        for term in offsets:
            inner = types.Factor(term.factors[0].expr.removeprefix(_OFFSET), eval_method="python")
            inner.metadata[_OFFSET] = True
            terms[terms.index(term)] = types.Term([inner])
        return formulaic(".formula").SimpleFormula(terms)

    @cached_property
    def _split(self) -> tuple[str, list[tuple[str, str, str]]]:
        """The text without its random effects, and the terms, bar and groups of each of those."""
        tokens, text, found = self._tokens, self.text, []
        depths = [*accumulate((x.token == "(") - (x.token == ")") for x in tokens)]
        for at in (i for i, x in reversed([*enumerate(tokens)]) if x.token.startswith("|")):
            first = max((i + 1 for i in range(at) if not depths[i]), default=0)
            last = next((i for i in range(at, len(tokens)) if not depths[i]), at)
            start, stop = tokens[first].source_start, tokens[last].source_end + 1
            before, after = text[:start].rstrip(), text[stop:].lstrip()
            is_alone = (
                sum("|" in x.token for x in tokens[first:last] if x.kind.value == "operator") == 1
            )
            is_added = before[-1:] in ("", "+") and after[:1] in ("", "+", "-")
            if not (depths[at] == 1 and is_alone and is_added and tokens[at].token in ("|", "||")):
                raise self.error(
                    "a random effect must be added in parentheses, as in x + (1 | site)."
                )
            left = text[start + 1 : tokens[at].source_start]
            right = text[tokens[at + 1].source_start : stop - 1]
            found.append((left.strip(), tokens[at].token, right))
            text = f"{before[:-1] if before else '1'} {after}"
        return text, found[::-1]

    @cached_property
    def bars(self) -> list["Bar"]:
        """Its random effects, with `a/b` as two."""
        found = []
        for left, bar, right in self._split[1]:
            groups = replace(self, text=f"0 + {right}").terms if right.strip() else []
            factors = [factor for term in groups for factor in term.factors]
            if not (left and factors) or any(x.eval_method.value != "lookup" for x in factors):
                raise self.error(
                    f"({left} {bar} {right}) must have terms before the bar and columns after it, "
                    "as in (1 + x | site) or (1 | site/plot)."
                )
            terms = replace(self, text=left)
            found += [
                Bar(terms, tuple(x.expr for x in each.factors), bar == "|") for each in groups
            ]
        return found

    @property
    def has_effects(self) -> bool:
        return bool(self.bars) or any(smooth_title(str(term)) for term in self.terms)

    def all_columns(self, available: Collection[str]) -> list[str]:
        """The columns that it reads, with those of its random effects."""
        groups = [name for bar in self.bars for name in bar.columns]
        for name in (name for name in groups if name not in available):
            raise self._no_column(name, available)
        terms = [*self.terms, *(term for bar in self.bars for term in bar.terms.terms)]
        return [*self.columns(available, terms), *groups]

    def _no_column(self, name: str, available: Collection[str]) -> ValueError:
        if not available:
            cure = 'Pass the frame, as in fit(model, frame["y"], covariates=frame).'
        elif meant := [x for x in available if x.startswith(name) and not x.isidentifier()]:
            cure = f"Write `{max(meant, key=self.text.__contains__)}`, with the backticks."
        else:
            cure = choices(name, available, "columns")
        return self.error(f"covariates has no column {name!r}. {cure}")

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
        names = list(self._names(self.terms if terms is None else terms))
        for name, is_term, is_called in names:
            if name in available and not is_called:
                if _Name(name, is_called=True) in names:  # The column would hide the function.
                    raise self.error(f"{name} is both a column and a function. Rename the column.")
                found[name] = None
            elif is_called and name == SMOOTH:
                continue
            elif is_called and name not in defined:
                cure = _INSTEAD.get(name, "Define or import it first.")
                raise self.error(f"there is no function {name!r}. {cure}")
            elif is_term or name not in defined:
                raise self._no_column(name, available)
        return list(found)

    @cached_property
    def _tokens(self) -> list[Any]:
        try:
            return list(formulaic(".parser.algos").tokenize(self.text))
        except formulaic().errors.FormulaicError as error:
            raise self._syntax_error(error) from None

    def _syntax_error(self, error: Exception) -> ValueError:
        return self.error(
            f"the syntax is wrong: {str(error).splitlines()[0].rstrip('.')}. A column's name with "
            "spaces or signs goes in backticks, as in `dose (mg)`."
        )

    def _check_operators(self) -> None:
        operators = "".join(x.token for x in self._tokens if x.kind.value == "operator")
        if "~" in operators:
            right = self.text.partition("~")[2].strip()
            raise self.error(
                "there must be no left-hand side and no ~, since the response is fit's `data`. "
                f"Write {self.parameter}={right!r}."
            )
        if any(each.token == "." for each in self._tokens):
            raise self.error("the dot would include the response. Name the columns.")
        for left, right in pairwise(self._tokens):
            if left.kind.value in ("name", "python") and right.token in ("**", "^"):
                warnings.warn(
                    f"In {self.parameter}={self.text!r}, {right.token} crosses terms, and leaves "
                    f"{left.token} as it is. For a power, write I({left.token} ** 2).",
                    stacklevel=5,
                )

    @staticmethod
    def _names(terms: Iterable[Any]) -> Iterator[_Name]:
        # formulaic's own `required_variables` misses those inside stateful transforms.
        for factor in (each for term in terms for each in term.factors):
            if factor.eval_method.value == "lookup":
                yield _Name(factor.expr, is_term=True)
            elif factor.eval_method.value == "python":
                yield from _names_in_code(factor.expr)


class Bar(NamedTuple):
    """The random effect `(terms | columns)`."""

    terms: Formula
    columns: tuple[str, ...]
    is_correlated: bool


def smooth_title(term: str) -> str | None:
    """A smooth's term without its size, such as `s(age)`; None for any other term."""
    found = re.fullmatch(rf"{SMOOTH}\((.*?)(, *(k *=[^,]*|\w+))?\)", term)
    return found and f"{SMOOTH}({found[1]})"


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
