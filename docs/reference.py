"""Lists the public names, and as a MkDocs hook writes the API reference from their docstrings.

In a page, a paragraph that starts with `:::` names the entries to put there, and `module.*` stands
for all that a module exports. The objects are inspected as they are at run time: ops, the
constructors of laws and the registry of families are made on import, where mkdocstrings cannot see
their signatures.
"""

import importlib
import inspect
import re
import textwrap
from functools import cache

NAMESPACES = ["", "distributions", "bijectors", "special", "linalg", "nn", "train", "summary"]
# Classes whose objects come from the library, so that their constructors are not promised.
RETURNED = {
    *("Bootstrap", "Candidate", "Comparison", "ConvergenceWarning", "Derived", "FitResult"),
    *("GoodnessOfFit", "GraphDrawing", "GroupFits", "LikelihoodRatioTest", "RandomEffects"),
    "Tensor",
}
_SECTION = re.compile(
    r"^(Args|Attributes|Returns|Raises|Warns|Examples):\n((?: {4}.*\n|\n)*)", re.M
)


@cache
def public_objects(namespace):
    """The names that a namespace exports, each with its object."""
    module = importlib.import_module(f"probgraph.{namespace}".rstrip("."))
    return {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}


def is_ours(thing):
    """Whether something is a function or class of probgraph, not a module or NumPy's."""
    return callable(thing) and getattr(thing, "__module__", "").startswith("probgraph")


def members(cls):
    """A class's public methods and properties, without those that a public base class lists."""
    exported = {id(x) for namespace in NAMESPACES for x in public_objects(namespace).values()}
    bases = [base for base in cls.__mro__[1:] if id(base) in exported]
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    own = sorted(n for n in names if n[0] != "_" and not any(hasattr(base, n) for base in bases))
    found = {name: getattr(cls, name) for name in own}
    return {name: x for name, x in found.items() if inspect.isroutine(x) or isinstance(x, property)}


def signature(thing):
    """The arguments and their defaults, without annotations; nothing for a plain attribute."""
    if not callable(thing) or getattr(thing, "__name__", "") in RETURNED:
        return ""
    kept = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    return re.sub(
        r"<(?:class|.*?MISSING_TYPE) ?'?([\w.]*).*?>", r"\1", str(inspect.Signature(kept))
    )


def spelled(name):
    """A name below `probgraph`, as the manual's code writes it."""
    namespace, _, rest = name.partition(".")
    alias = {"distributions": "dist", "bijectors": "bij"}.get(namespace)
    return f"{alias}.{rest}" if alias and rest else f"pg.{name}"


def markdown_of(docstring):
    """A docstring in Google's style, as Markdown."""
    opening, *rest = _SECTION.split(docstring + "\n")
    parts = [_prose(opening)]
    for title, body, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        text = textwrap.dedent(body).strip()
        if title == "Examples":
            text = "\n\n".join(map(_example, text.split("\n\n")))
        elif title == "Returns":
            text = _prose(text)
        else:
            text = _prose(re.sub(r"^(\S[^:\n]*): ", r"- `\1`: ", text, flags=re.M))
        parts += [f"**{title}**", text, _prose(after)]
    return "\n\n".join(filter(None, parts))


def _example(paragraph):
    words, prompt, code = paragraph.partition(">>>")
    return f"{_prose(words)}\n\n```pycon\n{prompt}{code}\n```".lstrip() if prompt else _prose(words)


def _prose(text):
    """Escape what Markdown would take out of a formula that is not in backticks."""
    escapes = {"*": r"\*", "[": r"\[", "<": "&lt;"}
    return re.sub(r"`[^`]*`|[*\[<]", lambda found: escapes.get(found[0], found[0]), text.strip())


def _entry(level, name, thing):
    call = textwrap.fill(name + signature(thing), 88, subsequent_indent="    ")
    shown = f"```python\n{call}\n```\n\n" if signature(thing) else ""
    text = markdown_of(inspect.getdoc(thing) or "")
    return f"{'#' * level} `{name}` {{#{name}}}\n\n{shown}{text}\n"


def _entries(paragraph):
    parts = []
    for path in paragraph[1].split():
        module, _, wanted = path.rpartition(".")
        objects = public_objects(module)
        for name in objects if wanted == "*" else [wanted]:
            full = spelled(f"{module.partition('.')[0]}.{name}".lstrip("."))
            parts.append(_entry(3, full, objects[name]))
            inner = members(objects[name]) if inspect.isclass(objects[name]) else {}
            parts += [_entry(4, f"{full}.{key}", each) for key, each in inner.items()]
    return "\n".join(parts)


def on_page_markdown(markdown, **_):
    """Put the entries in place of each paragraph that names them."""
    return re.sub(r"^:::((?:.+\n?)+)", _entries, markdown, flags=re.M)
