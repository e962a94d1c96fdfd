"""Laws that are built from other laws."""

from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.mixture import Mixture
from probgraph.distributions.compound.mixture_same_family import MixtureSameFamily
from probgraph.distributions.compound.quantized import QuantizedDistribution
from probgraph.distributions.compound.truncated import Truncated
from probgraph.distributions.compound.zero_inflated import ZeroInflated

__all__ = [
    "Categorical",
    "Mixture",
    "MixtureSameFamily",
    "QuantizedDistribution",
    "Truncated",
    "ZeroInflated",
]
