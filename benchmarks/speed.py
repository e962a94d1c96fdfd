"""Time probgraph beside its peers, and check that all reach the same answers.

    python benchmarks/speed.py [PART ...] [--only WORKLOAD]

It needs the `bench` dependency group, and prints the tables of docs/performance.md.
"""

import argparse
import functools
import os
import platform
from importlib.metadata import packages_distributions, version

from timing import (
    calls,
    effects,
    families,
    fits,
    frames,
    levels,
    mixtures,
    native,
    resampling,
    scale,
    spellings,
)

PARTS = {
    "fits": fits.run,
    "native": native.run,
    "memory": native.run_memory,
    "families": families.run,
    "frames": frames.run,
    "spellings": spellings.run,
    "levels": levels.run,
    "mixtures": mixtures.run,
    "resampling": resampling.run,
    "effects": effects.run,
    "adam": calls.adam,
    "methods": calls.methods,
    "import": calls.importing,
    "auto": calls.choosing,
    "growth": scale.growth,
    "memmap": scale.mapped,
    "groups": scale.groups,
}


def describe_machine():
    owners = packages_distributions()
    modules = ["numpy", "scipy", "llvmlite", "arch", "glum", "gpboost", "hmmlearn", "jax"]
    modules += ["lifelines", "sklearn", "statsmodels", "tensorflow"]
    versions = [f"{name} {version(owners[name][0])}" for name in modules if name in owners]
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}; Python {platform.python_version()}, {', '.join(versions)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--only", default="", help="the fits whose names contain this text")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    if not any(arguments.only in name for name in fits.WORKLOADS):
        parser.error(f"no fit is called {arguments.only!r}; they are {', '.join(fits.WORKLOADS)}")
    describe_machine()
    parts = PARTS | {"fits": functools.partial(fits.run, arguments.only)}
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
