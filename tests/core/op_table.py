"""Every differentiable op, with an oracle and arguments. Being listed here is being tested."""

from dataclasses import dataclass

import numpy as np
from scipy import special

import probgraph as pg
from probgraph import ops
from probgraph.ops.linalg import det

rng = np.random.default_rng(5)
REAL, OTHER = rng.normal(size=(2, 2, 3))
ROW = rng.normal(size=3)
COLUMN = rng.normal(size=(2, 1))
CUBE = rng.normal(size=(2, 3, 4))
POSITIVE = rng.uniform(0.4, 3, (2, 3))
UNIT = rng.uniform(0.1, 0.9, (2, 3))
ZEROS = np.array([[0.0, 2, 3], [1.5, 0, 0]])
MASK = REAL > 0


@dataclass
class Entry:
    name: str
    oracle: object
    arguments: tuple
    function: object = None

    def __post_init__(self):
        self.function = self.function or getattr(ops, self.name)

    def __str__(self):
        return self.name


def entry(name, oracle, *arguments, via=None):
    return Entry(name, oracle, arguments, via)


def with_options(name, oracle, x, *options, **keywords):
    return entry(name, oracle, x, via=lambda x: getattr(ops, name)(x, *options, **keywords))


def reductions(name, oracle, x):
    return [
        with_options(name, lambda x, a=axis, k=keep: oracle(x, axis=a, keepdims=k), x, axis, keep)
        for axis, keep in [(None, False), (-1, False), (0, True), ((0, -1), False)]
    ]


def padded(mode):
    widths = [[1, 0], [2, 1]]
    return with_options("pad", lambda x: np.pad(x, widths, mode.lower()), REAL, widths, mode)


UNARY = {
    "abs": (np.abs, REAL),
    "acos": (np.arccos, UNIT),
    "acosh": (np.arccosh, POSITIVE + 1),
    "asin": (np.arcsin, UNIT),
    "asinh": (np.arcsinh, REAL),
    "atan": (np.arctan, REAL),
    "atanh": (np.arctanh, UNIT),
    "ceil": (np.ceil, REAL),
    "cos": (np.cos, REAL),
    "cosh": (np.cosh, REAL),
    "digamma": (special.digamma, POSITIVE),
    "erf": (special.erf, REAL),
    "erfc": (special.erfc, REAL),
    "exp": (np.exp, REAL),
    "expm1": (np.expm1, REAL),
    "floor": (np.floor, REAL),
    "identity": (np.positive, REAL),
    "lgamma": (special.gammaln, POSITIVE),
    "log": (np.log, POSITIVE),
    "log1p": (np.log1p, POSITIVE),
    "log_sigmoid": (special.log_expit, REAL),
    "matrix_transpose": (np.matrix_transpose, CUBE),
    "negative": (np.negative, REAL),
    "ones_like": (np.ones_like, REAL),
    "reciprocal": (np.reciprocal, POSITIVE),
    "round": (np.round, REAL),
    "rsqrt": (lambda x: x**-0.5, POSITIVE),
    "sigmoid": (special.expit, REAL),
    "sign": (np.sign, REAL),
    "sin": (np.sin, REAL),
    "sinh": (np.sinh, REAL),
    "softplus": (lambda x: np.logaddexp(0, x), REAL),
    "sort": (np.sort, REAL),
    "sqrt": (np.sqrt, POSITIVE),
    "square": (np.square, REAL),
    "tan": (np.tan, UNIT),
    "tanh": (np.tanh, REAL),
    "transpose": (np.transpose, CUBE),
    "zeros_like": (np.zeros_like, REAL),
}
BINARY = {
    "accumulate": np.add,
    "add": np.add,
    "atan2": np.arctan2,
    "broadcast_like": lambda x, y: x + 0 * y,
    "chain": np.multiply,
    "divide": np.divide,
    "floordiv": np.floor_divide,
    "hypot": np.hypot,
    "logaddexp": np.logaddexp,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mod": np.mod,
    "multiply": np.multiply,
    "pow": np.power,
    "subtract": np.subtract,
    "xlog1py": special.xlog1py,
    "xlogy": special.xlogy,
}
PRODUCTS = [(ROW, ROW), (REAL, ROW), (ROW, REAL.T), (REAL, CUBE), (ROW, CUBE), (CUBE, CUBE[0, 0])]

TABLE = [
    *(entry(name, *rest) for name, rest in UNARY.items()),
    *(entry(name, f, POSITIVE[:, :1], POSITIVE[0] + 0.2) for name, f in BINARY.items()),
    *(entry(name, np.matmul, a, b) for a, b in PRODUCTS for name in ["matmul", "chain_matmul"]),
    *reductions("reduce_sum", np.sum, CUBE),
    *reductions("reduce_mean", np.mean, CUBE),
    *reductions("reduce_prod", np.prod, CUBE),
    *reductions("reduce_prod", np.prod, ZEROS),
    *reductions("reduce_max", np.max, CUBE),
    *reductions("reduce_min", np.min, CUBE),
    *reductions("reduce_std", np.std, CUBE),
    *reductions("reduce_variance", np.var, CUBE),
    *reductions("reduce_logsumexp", special.logsumexp, CUBE),
    entry("reduce_weighted_logsumexp", lambda x, w: special.logsumexp(x, b=w), REAL, UNIT[0]),
    *(
        entry(name, lambda x, y: np.where(MASK, x, y), ROW, COLUMN, via=via)
        for name, via in [
            ("where", lambda x, y: pg.where(MASK, x, y)),
            ("guard", lambda x, y: ops.guard(MASK, x, y)),
        ]
    ),
    entry("add_n", lambda x, y: x + y + x, REAL, OTHER, via=lambda x, y: pg.add_n([x, y, x])),
    entry(
        "clip_by_global_norm",
        lambda x, y: x / np.sqrt(np.sum(x * x) + np.sum(y * y)),
        REAL,
        ROW,
        via=lambda x, y: pg.clip_by_global_norm([pg.identity(x), None, pg.identity(y)], 1)[0][0],
    ),
    entry("det", np.linalg.det, CUBE[..., 1:], via=det),
    entry("clip_by_value", np.clip, REAL, -UNIT, UNIT[0]),
    entry(
        "polygamma", lambda x: special.polygamma(2, x), POSITIVE, via=lambda x: pg.polygamma(2, x)
    ),
    entry("cast", np.positive, REAL, via=lambda x: pg.cast(pg.cast(x, np.longdouble), x.dtype)),
    with_options("check_numerics", np.positive, REAL, "message"),
    with_options("reshape", lambda x: x.reshape(-1, 2), CUBE, [-1, 2]),
    with_options("expand_dims", lambda x: x[:, None], REAL, 1),
    with_options("squeeze", np.squeeze, COLUMN, 1),
    with_options("transpose", lambda x: x.transpose(1, 2, 0), CUBE, [1, -1, 0]),
    with_options("broadcast_to", lambda x: np.broadcast_to(x, (4, 2, 3)), COLUMN, [4, 2, 3]),
    entry("fill", lambda x: np.full(3, x), 1.5, via=lambda x: pg.fill([3], x)),
    entry("unbroadcast", lambda g, x: g.sum(1, keepdims=True), REAL, COLUMN),
    with_options("getitem", lambda x: x[1, ::-2, None], CUBE, np.s_[1, ::-2, None]),
    with_options("gather", lambda x: x[:, [2, 2, 0]], REAL, [2, 2, 0], axis=-1),
    entry(
        "scatter",
        lambda x: np.bincount([3, 0, 3], x),
        ROW,
        via=lambda x: ops.scatter(x, np.zeros(4), [3, 0, 3]),
    ),
    entry(
        "take_along_axis",
        lambda x: np.take_along_axis(x, np.array([[0, 0], [2, 1]]), 1),
        REAL,
        via=lambda x: ops.take_along_axis(x, np.array([[0, 0], [2, 1]]), axis=1),
    ),
    with_options(
        "unsorted_segment_sum", lambda x: np.stack([0 * x[0], x[0] + x[2]]), REAL.T, [1, -1, 1], 2
    ),
    entry("stack", lambda *x: np.stack(x, -2), REAL, OTHER, via=lambda *x: pg.stack(x, -2)),
    entry("concat", lambda *x: np.hstack(x), REAL, COLUMN, via=lambda *x: pg.concat(x, -1)),
    entry("split", lambda x: x[..., 2:], CUBE, via=lambda x: pg.split(x, 2, axis=2)[1]),
    entry("split", lambda x: x[:, :2], CUBE, via=lambda x: pg.split(x, [-1, 1], axis=1)[0]),
    entry("unstack", lambda x: x[:, 1], CUBE, via=lambda x: pg.unstack(x, 3, axis=1)[1]),
    with_options("tile", lambda x: np.tile(x, [2, 3]), REAL, [2, 3]),
    *map(padded, ["CONSTANT", "REFLECT", "SYMMETRIC"]),
    with_options("reverse", lambda x: x[:, ::-1], REAL, [1]),
    with_options("sort", lambda x: -np.sort(-x, 0), REAL.T, 0, "DESCENDING"),
    with_options("cumsum", lambda x: x.cumsum(1), REAL, 1),
    with_options("cumsum", lambda x: x.sum() - x.cumsum(), ROW, exclusive=True, reverse=True),
    with_options("cumprod", lambda x: x.cumprod(-1), ZEROS, -1),
    with_options("cumprod", lambda x: x.cumprod(), CUBE.ravel()[:7]),
    entry("range", lambda a, d: np.arange(a, 3, d), 0.2, 0.5, via=lambda a, d: pg.range(a, 3, d)),
    entry(
        "one_hot",
        lambda on, off: np.where(np.eye(3)[[2, 0]].T, on, off),
        2.0,
        0.5,
        via=lambda on, off: pg.one_hot([2, 0], 3, on, off, axis=0),
    ),
]

# Ops with no derivative, as (oracle, arguments).
PLAIN = {
    **{
        name: (getattr(np, name), (np.round(REAL), np.round(ROW)))
        for name in [
            *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
            *("logical_and", "logical_or", "logical_xor"),
        ]
    },
    "logical_not": (np.logical_not, (MASK,)),
    "is_nan": (np.isnan, ([1, np.nan, np.inf],)),
    "is_inf": (np.isinf, ([1, np.nan, -np.inf],)),
    "is_finite": (np.isfinite, ([1, np.nan, np.inf],)),
    "reduce_all": (np.all, (MASK,)),
    "reduce_any": (np.any, (MASK,)),
    "argmax": (lambda x: np.argmax(x, 0), (REAL,)),
    "argmin": (lambda x: np.argmin(x, 0), (REAL,)),
    "argsort": (np.argsort, (REAL,)),
    "shape": (np.shape, (CUBE,)),
    "rank": (np.ndim, (CUBE,)),
    "size": (np.size, (CUBE,)),
    "zeros": (np.zeros, ([2, 3],)),
    "eye": (np.eye, (3,)),
    "ones": (np.ones, ([2, 3],)),
    "stop_gradient": (np.positive, (REAL,)),
}
