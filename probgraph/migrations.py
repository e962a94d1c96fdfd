"""Opens the pickles of earlier formats.

An unversioned pickle names each class by the module in which it then lay. Those paths are given
here to stand-ins, from which today's objects are built. `Stored.__setstate__` calls the steps.
"""

from __future__ import annotations

import sys
from collections import namedtuple
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from probgraph import fitting, inference
from probgraph.fitting.columns import MappedEnds
from probgraph.fitting.covariates import Covariate
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.model import Model
from probgraph.fitting.observations import Observations
from probgraph.fitting.reports import Frozen
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.terms import DataTerm
from probgraph.fitting.validation import DataSummary
from probgraph.optimize import Optimum
from probgraph.pickling import MIGRATIONS, State

_Setting = namedtuple("_Setting", "model layout covariates mixes_rows")
_Slot = namedtuple("_Slot", "name span shape tie")
_Covariate = namedtuple("_Covariate", "dtype names")
_Survey = namedtuple("_Survey", "weight kinds least most")


def _problem(
    setting: _Setting, rows: Observations, survey: _Survey, seed: int, workers: int
) -> JointLikelihood:
    old, _, covariates, mixes_rows = setting
    space = ParameterSpace(old.start, old.constraints)
    shown = {name: Covariate(*each) for name, each in covariates.items()}
    facts = rows if mixes_rows else rows.outline(), survey.kinds, mixes_rows, old.is_guessed
    model = Model(old.source, space, old.constants, shown, *facts)
    term = DataTerm(model, rows, DataSummary(*survey), seed, workers)
    return JointLikelihood(space, (term,), seed=seed)


def _fit_result(state: State) -> State:
    old, new = state["_outcome"], {name: x for name, x in state.items() if name[0] != "_"}
    reason: Any = "corner" if "at a corner" in old.message else "stated"
    # The unconstrained point was not stored. A profile finds it again.
    found = old.z, np.full(len(old.z), np.nan), old.value, old.status, reason
    return new | {
        "_joint": state["_problem"],
        "_optimum": Optimum(*found, covariance_factor=old.spread, singular=old.loose),
        "_covariance_factor": state["_spread"],
        "_history": Frozen(old.history or {}),
    }


MIGRATIONS["FitResult", 0] = _fit_result
MIGRATIONS["Bootstrap", 0] = lambda state: state | {"_units": "the rows"}
MIGRATIONS["GroupFits", 0] = lambda state: state | {"_axis_names": {}}


class _Record(SimpleNamespace):
    """Any object that was pickled as its attributes."""


_UNVERSIONED_MODULES: dict[str, dict[str, Any]] = {
    "data.censored": {"Censored": fitting.Censored},
    "data.columns": {"Covariate": _Covariate, "MappedEnds": MappedEnds},
    "data.observations": {"Observations": Observations},
    "data.survey": {"Survey": _Survey},
    "groups.result": {"GroupFits": fitting.GroupFits},
    "inference.bootstrap": {"Bootstrap": inference.Bootstrap},
    "inference.comparison": {"Candidate": inference.Candidate, "Comparison": inference.Comparison},
    "inference.derived": {"Derived": inference.Derived},
    "inference.goodness": {"GoodnessOfFit": inference.GoodnessOfFit},
    "inference.ratio": {"LikelihoodRatioTest": inference.LikelihoodRatioTest},
    "inference.values": {"Frozen": Frozen},
    "layout": {"Layout": _Record, "Slot": _Slot},
    "likelihood.tracing": {"Setting": _Setting},
    "models": {"Model": _Record},
    "parameter": {"Parameter": fitting.Parameter},
    "problem": {"Problem": _problem},
    "search.minibatch": {"Minibatch": fitting.Minibatch},
    "search.outcome": {"Outcome": _Record, "ConvergenceWarning": fitting.ConvergenceWarning},
}
for _path, _names in _UNVERSIONED_MODULES.items():
    for _name in (_path.partition(".")[0], _path):
        _name = f"probgraph.fitting.{_name}"
        _module = sys.modules.setdefault(_name, ModuleType(_name))
    vars(_module).update(_names)
