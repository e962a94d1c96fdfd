"""Data, likelihoods, the search for a maximum, and inference after it."""

from probgraph.fitting.data.censored import Censored
from probgraph.fitting.fit import fit
from probgraph.fitting.parameter import Parameter
from probgraph.fitting.result import FitResult
from probgraph.fitting.search.minibatch import Minibatch
from probgraph.fitting.search.outcome import ConvergenceWarning

__all__ = ["Censored", "ConvergenceWarning", "FitResult", "Minibatch", "Parameter", "fit"]
