"""Data, models and their likelihoods, and the calls that maximise them."""

from probgraph.fitting.diagnosis import ConvergenceWarning
from probgraph.fitting.effects.base import RandomEffects
from probgraph.fitting.fit import fit, maximize
from probgraph.fitting.group_fits import GroupFits
from probgraph.fitting.groups import fit_groups
from probgraph.fitting.likelihoods import Likelihood
from probgraph.fitting.minibatch import Minibatch
from probgraph.fitting.observations import Censored
from probgraph.fitting.regression.specification import Regression
from probgraph.fitting.result import FitResult
from probgraph.fitting.space import Parameter
