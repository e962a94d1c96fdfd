"""The fits of statsmodels. Each returns a function for its log-likelihood."""

import numpy as np
from statsmodels.discrete.discrete_model import Logit, NegativeBinomial


def logistic(data):
    result = Logit(data.y, data.design, check_rank=False).fit(disp=False)
    return lambda: result.llf


def negative_binomial(data):
    y = data.y
    start = [np.log(y.mean()), (y.var() - y.mean()) / y.mean() ** 2]
    model = NegativeBinomial(y, np.ones((len(y), 1)), check_rank=False)
    result = model.fit(start, method="newton", disp=False)
    return lambda: result.llf


FITS = {"logistic regression": logistic, "negative binomial": negative_binomial}
