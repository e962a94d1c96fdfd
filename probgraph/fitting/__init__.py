"""Data, likelihoods, the search for a maximum, and inference after it."""

from probgraph.fitting.data.censored import Censored
from probgraph.fitting.fit import fit
from probgraph.fitting.groups.fit_groups import fit_groups
from probgraph.fitting.groups.result import GroupFits
from probgraph.fitting.inference.bootstrap import Bootstrap
from probgraph.fitting.inference.comparison import Candidate, Comparison, compare
from probgraph.fitting.inference.derived import Derived
from probgraph.fitting.inference.goodness import GoodnessOfFit
from probgraph.fitting.inference.ratio import LikelihoodRatioTest, likelihood_ratio_test
from probgraph.fitting.parameter import Parameter
from probgraph.fitting.result import FitResult
from probgraph.fitting.search.minibatch import Minibatch
from probgraph.fitting.search.outcome import ConvergenceWarning

__all__ = [
    "Bootstrap",
    "Candidate",
    "Censored",
    "Comparison",
    "ConvergenceWarning",
    "Derived",
    "FitResult",
    "GoodnessOfFit",
    "GroupFits",
    "LikelihoodRatioTest",
    "Minibatch",
    "Parameter",
    "compare",
    "fit",
    "fit_groups",
    "likelihood_ratio_test",
]
