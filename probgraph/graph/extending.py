"""How users define ops: the options of `Op` that are promised, without the compiler's."""

from collections.abc import Callable
from functools import partial
from typing import overload

from probgraph.graph.op import DtypeRule, Kernel, Op, ShapeRule
from probgraph.graph.shapes import broadcast_shapes


def op(
    *, shape: ShapeRule, dtype: DtypeRule | None = None, outputs: int | None = None
) -> Callable[[Kernel], Op]:
    """Decorate a NumPy kernel, to compute at once on arrays and build a node from Tensors.

    The kernel's inputs are positional, and its attributes are keyword-only and hashable.
    `@result.vjp` registers the gradient rule, `rule(g, y, *inputs, **attributes)`.

    Args:
        shape: Maps the inputs' static shapes, and the attributes, to the result's.
        dtype: The same for dtypes. By default those of the inputs are promoted.
        outputs: The length of the tuple, if the kernel returns one. The two rules then give one
            answer for all the results, or a list.
    """
    return lambda kernel: Op(kernel, shape, dtype, outputs=outputs)


@overload
def elementwise(
    kernel: Kernel, /, *, dtype: DtypeRule | None = None, outputs: int | None = None
) -> Op: ...
@overload
def elementwise(
    *, dtype: DtypeRule | None = None, outputs: int | None = None
) -> Callable[[Kernel], Op]: ...
def elementwise(
    kernel: Kernel | None = None, /, *, dtype: DtypeRule | None = None, outputs: int | None = None
) -> Op | Callable[[Kernel], Op]:
    """`op` for a kernel that broadcasts and treats each element on its own.

    Without a `dtype` rule, the dtype of the result is found by trying the kernel on ones.
    """
    if kernel is None:
        return partial(elementwise, dtype=dtype, outputs=outputs)
    return Op(kernel, broadcast_shapes, dtype, outputs=outputs, is_elementwise=True)
