"""Each family's equivalent in scipy.stats, and its methods by probgraph's names."""

import numpy as np
from scipy import special, stats

METHODS = {"log_prob": "logpdf", "log_cdf": "logcdf", "log_survival_function": "logsf"}


def twin(family, **parameters):
    """The frozen SciPy law that a family lists, from any form of its parameters."""
    for name, role in family._roles.items():
        if name in parameters and role.instead_of:
            usual = np.exp if name == "log_rate" else special.expit
            parameters[role.instead_of] = usual(parameters.pop(name))
    return family._listing.to_scipy(stats, **parameters)


def scipy_value(law, method, x):
    """One of probgraph's METHODS, from a frozen SciPy law."""
    if method == "log_prob" and hasattr(law, "logpmf"):
        return law.logpmf(x)
    return getattr(law, METHODS[method])(x)
