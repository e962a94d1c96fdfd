"""Parameters declared once, with their constraints, for distributions, bijectors and networks."""

from probgraph.parameters.constraint import Constraint, Each
from probgraph.parameters.fields import (
    Declared,
    Field,
    OptionalField,
    alternative,
    parameter,
    part,
    renamed,
    structure,
)
from probgraph.parameters.interval import (
    Interval,
    extended_real,
    greater_than,
    integers,
    nonnegative,
    nonnegative_integers,
    open_unit_interval,
    positive,
    real,
    unit_interval,
)
from probgraph.parameters.parameterized import Parameterized
from probgraph.parameters.structured import (
    log_weights,
    lower_cholesky,
    positive_vector,
    real_vector,
    simplex,
)
from probgraph.parameters.trainable import trainable
from probgraph.parameters.traits import Traits

__all__ = [
    "Constraint",
    "Declared",
    "Each",
    "Field",
    "Interval",
    "OptionalField",
    "Parameterized",
    "Traits",
    "alternative",
    "extended_real",
    "greater_than",
    "integers",
    "log_weights",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integers",
    "open_unit_interval",
    "parameter",
    "part",
    "positive",
    "positive_vector",
    "real",
    "real_vector",
    "renamed",
    "simplex",
    "structure",
    "trainable",
    "unit_interval",
]
