"""Regressions on published data, with the answers of R."""

import json

import numpy as np
import pandas as pd
import polars as pl

import probgraph as pg
from probgraph import distributions as dist
from tests.support import ROOT

FOLDER = ROOT / "tests/data/models"
CASES = {case["name"]: case for case in json.loads((FOLDER / "cases.json").read_text())}
FAMILIES = {
    "hurdle NegativeBinomial": dist.Hurdle.of(dist.NegativeBinomial),
    "ordered logit": dist.OrderedLogistic,
}


def frame_of(name, library=pd):
    path = FOLDER / f"{name}.csv"
    return library.read_csv(path if path.exists() else ROOT / "examples/data" / path.name)


def response_of(case, frame):
    given = case["response"]
    if "time" in given:
        return pg.Censored.right(frame[given["time"]], frame[given["event"]])
    column = frame[given.get("value") or given["successes"]]
    if "censored_at_or_below" in given:
        return pg.Censored.left(column, detected=column > given["censored_at_or_below"])
    if "levels" in given and isinstance(frame, pl.DataFrame):
        return column.cast(pl.Enum(given["levels"]))
    return pd.Categorical(column, given["levels"]) if "levels" in given else column


def fitted(case, frame):
    family = FAMILIES.get(case["family"]) or getattr(dist, case["family"])
    links = {name: link for name, link in case["links"].items() if link == "cloglog"}
    total = case["response"].get("total")
    return pg.fit(
        pg.Regression(family, links=links, **case["formulas"]),
        response_of(case, frame),
        covariates=frame,
        fixed={"total_count": frame[total]} if total else None,
        weights=frame[case["weights"]] if case["weights"] else None,
        missing="drop",
    )


def simulated(count=200, seed=0):
    """A frame with numbers, text, whole numbers and an exposure."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=count), "z": rng.uniform(1, 3, count)})
    frame["g"] = rng.choice(["b", "a", "c"], count)
    frame["k"] = rng.integers(1, 4, count)
    frame["y"] = 1 + 0.5 * frame.x + (frame.g == "b") + rng.normal(size=count)
    frame["n"] = rng.poisson(frame.z * np.exp(0.3 + 0.4 * frame.x))
    return frame
