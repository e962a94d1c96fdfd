"""Lists the public names, and as a MkDocs hook writes the API reference from their docstrings."""

import importlib
import inspect
import re

NAMESPACES = ["", "distributions", "bijectors", "special", "linalg", "nn", "train", "summary"]
# Classes whose objects come from the library, so that their constructors are not promised.
RETURNED = {
    *("Bootstrap", "Candidate", "Comparison", "ConvergenceWarning", "Derived", "FitResult"),
    *("GoodnessOfFit", "GraphDrawing", "GroupFits", "LikelihoodRatioTest", "RandomEffects"),
    "Tensor",
}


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


def _entry(level, name, thing):
    text = re.sub(r"\n {8}(?=\S)", " ", inspect.getdoc(thing) or "")
    text = re.sub(r"^(Args|Attributes|Returns|Raises|Warns):$", r"*\1*\n", text, flags=re.M)
    text = re.sub(r"^ {4}(\*{0,2}\w+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"(\*Returns\*\n\n) {4}", r"\1", text)
    # Formulas are not Markdown.
    text = re.sub(r"`[^`]*`|^\*\w+\*$|([*\[<])", _escaped, text, flags=re.M)
    return f"{'#' * level} `{name}`\n\n```text\n{name}{signature(thing)}\n```\n\n{text}\n"


def _escaped(match):
    return {None: match[0], "<": "&lt;"}.get(match[1], "\\" + match[0])


def on_page_markdown(markdown, page, **_):
    """Append the reference to api.md."""
    if page.file.src_uri != "api.md":
        return markdown
    parts = [markdown]
    for namespace in NAMESPACES:
        objects = public_objects(namespace)
        others = ", ".join(f"`{name}`" for name, x in objects.items() if not is_ours(x))
        parts += [f"## {f'probgraph.{namespace}'.rstrip('.')}\n", others and f"Also: {others}.\n"]
        for name, thing in objects.items():
            if is_ours(thing):
                parts.append(_entry(3, name, thing))
                inner = members(thing) if inspect.isclass(thing) else {}
                parts += [_entry(4, f"{name}.{key}", x) for key, x in inner.items()]
    return "\n".join(parts)
