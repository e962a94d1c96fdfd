"""The sizes beyond which a fit is refused before it spends time or memory."""

from probgraph.compiler.summand import LARGEST_HESSIAN

# These take 2 GiB as floats, and several times that while they are being coded.
MOST_CELLS = 2**28
# A search keeps some forty vectors of all the parameters, which then take 5 GiB.
MOST_ENTRIES = 2**24
# With an unknown for nearly every observation, a search ends without an answer. Up to this many it
# ends in seconds, and its status says more than a refusal could.
_MOST_SATURATED, _NEARLY_EVERY = 100_000, 0.9


class TooLarge(ValueError):
    """Work that is well defined, but beyond a limit."""


def is_saturated(unknowns: int, observations: float) -> bool:
    """Whether there are very many unknowns, and about one or more for each observation."""
    return unknowns > max(_MOST_SATURATED, _NEARLY_EVERY * observations)


def require_room(what: str, width: int, rows: int, cure: str) -> None:
    """Refuse an array that has `width` numbers in each row, if it would exhaust the memory."""
    if width * rows > MOST_CELLS:
        raise TooLarge(
            f"{what} needs {width:,} numbers for each of {rows:,} rows, which is "
            f"{8 * width * rows / 2**30:,.1f} GiB, and the limit is {8 * MOST_CELLS >> 30}. {cure}"
        )


def require_dense_block(what: str, width: int, rows: int, cure: str) -> None:
    """The same for columns whose coefficients all meet each other in the Hessian."""
    if width > LARGEST_HESSIAN:
        raise TooLarge(
            f"{what} has {width:,} columns, and the limit is {LARGEST_HESSIAN:,}. {cure}"
        )
    require_room(what, width, rows, cure)
