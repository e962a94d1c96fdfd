"""Data, likelihoods, the search for a maximum, and inference after it."""

from probgraph.fitting.data.censored import Censored
from probgraph.fitting.fit import fit
from probgraph.fitting.groups.fit_groups import fit_groups
from probgraph.fitting.groups.result import GroupFits
from probgraph.fitting.inference.comparison import compare
from probgraph.fitting.inference.ratio import likelihood_ratio_test
from probgraph.fitting.parameter import Parameter
from probgraph.fitting.result import FitResult
from probgraph.fitting.search.minibatch import Minibatch
from probgraph.fitting.search.outcome import ConvergenceWarning

__all__ = [
    "Censored",
    "ConvergenceWarning",
    "FitResult",
    "GroupFits",
    "Minibatch",
    "Parameter",
    "compare",
    "fit",
    "fit_groups",
    "likelihood_ratio_test",
]
