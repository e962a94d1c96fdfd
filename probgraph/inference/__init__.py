"""What follows a fit, one method to a file. None of it knows how a likelihood is evaluated."""

from probgraph.inference.comparison import Candidate, Comparison, compare
from probgraph.inference.delta import Quantity
from probgraph.inference.goodness import GoodnessOfFit, goodness_of_fit
from probgraph.inference.intervals import Intervals, confint
from probgraph.inference.prediction import predict
from probgraph.inference.quantities import Derived, Link, Method, Property, Side, derive, estimate
from probgraph.inference.ratio import LikelihoodRatioTest, likelihood_ratio_test
from probgraph.inference.resampling import Bootstrap, bootstrap
from probgraph.inference.sandwich import robust, scores
