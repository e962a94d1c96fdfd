"""Rewrites the tables of families in families.md from the registry: `make generated`."""

import ast
import inspect
import math
import re
from pathlib import Path

from probgraph import distributions as dist

PAGE = Path(__file__).with_name("families.md")
HEADER = ["| family | definition | support | in `scipy.stats` | limiting laws |", "|---" * 5 + "|"]


def typical(family):
    return family(**{x: family._listing.ranges[x].typical for x in family._declarations()})


def prose(text):
    paragraphs = (" ".join(each.split()) for each in text.split("\n\n"))
    sentences = re.sub(r" ?Pass exactly one of .*?\.(?= [A-Z]|$)", "", " ".join(paragraphs))
    return re.sub(r"`[^`]*`|([*|<\[])", lambda x: "\\" + x[0] if x[1] else x[0], sentences)


def definition(family):
    return prose(inspect.getdoc(family).partition("\n\nExamples:")[0])


def support(family):
    if isinstance(family.support, property):
        return prose(inspect.getdoc(family.support)).rstrip(".")
    low, high = family.support.low, family.support.high
    lower = f"{low:g} {'<' if family.support.open_low else '≤'} " * math.isfinite(low)
    upper = f" {'<' if family.support.open_high else '≤'} {high:g}" * math.isfinite(high)
    return f"{lower}x{upper}" if lower or upper else "all x"


def twin(family):
    """The body of the listing's `to_scipy`."""
    nodes = ast.walk(ast.parse(inspect.getsource(family)))
    found = [x.value.body for x in nodes if isinstance(x, ast.keyword) and x.arg == "to_scipy"]
    return "".join(f"`{re.sub(r'(stats|np|ops|special)[.]', '', ast.unparse(x))}`" for x in found)


def row(family):
    roles = family._roles.items()
    names = [
        f"{name}=" if name in ("probs", "logits") or x.instead_of else name for name, x in roles
    ]
    arguments = "".join(
        (" or " if x.instead_of else ", ") + k for k, (_, x) in zip(names, roles, strict=True)
    )
    limits = "; ".join(dict.fromkeys(family.traits.limits.values()))
    cells = [f"`{family.__name__}({arguments[2:]})`", definition(family)]
    return f"| {' | '.join([*cells, support(family), twin(family), limits])} |"


def page():
    """The page, with a current table after each marker."""
    text = PAGE.read_text(encoding="utf-8")
    for kind, is_discrete in (("continuous", False), ("discrete", True)):
        families = dist.univariate._FAMILIES.values()
        rows = [row(x) for x in families if typical(x).support.integer == is_discrete]
        marker = f"<!-- {kind} families, by docs/families.py -->\n\n"
        before, after = text.split(marker)
        text = before + marker + "\n".join([*HEADER, *rows]) + after[after.index("\n\n") :]
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
