"""The fits of lifelines. Each returns a function for its log-likelihood."""

import lifelines
import pandas as pd


def weibull(data):
    fitter = lifelines.WeibullFitter().fit(data.y, data.event)
    return lambda: fitter.log_likelihood_


def weibull_regression(data):
    frame = pd.DataFrame(data.design[:, 1:]).add_prefix("x").assign(time=data.y, event=data.event)
    fitter = lifelines.WeibullAFTFitter().fit(frame, "time", "event")
    return lambda: fitter.log_likelihood_


FITS = {"Weibull": weibull, "censored Weibull": weibull, "Weibull regression": weibull_regression}
