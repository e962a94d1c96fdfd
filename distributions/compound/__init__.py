"""Laws that are built from other laws."""

from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.cured import Cured
from probgraph.distributions.compound.hurdle import Hurdle
from probgraph.distributions.compound.minimum import Minimum
from probgraph.distributions.compound.mixture import Mixture
from probgraph.distributions.compound.mixture_same_family import MixtureSameFamily
from probgraph.distributions.compound.ordered_logistic import OrderedLogistic
from probgraph.distributions.compound.quantized import QuantizedDistribution
from probgraph.distributions.compound.shifted import Shifted
from probgraph.distributions.compound.spliced import Spliced
from probgraph.distributions.compound.truncated import Truncated
from probgraph.distributions.compound.zero_inflated import ZeroInflated

__all__ = [
    "Categorical",
    "Cured",
    "Hurdle",
    "Minimum",
    "Mixture",
    "MixtureSameFamily",
    "OrderedLogistic",
    "QuantizedDistribution",
    "Shifted",
    "Spliced",
    "Truncated",
    "ZeroInflated",
]
