"""Independent laws for the families that SciPy lacks, or has too slowly or too roughly.

Each is in a file named as the family's own.
"""

import importlib.util


def of(family):
    """The function from the family's parameters to a frozen SciPy law; None if there is no file."""
    name = f"{__name__}.{family.__module__.rpartition('.')[2]}"
    return importlib.util.find_spec(name) and importlib.import_module(name).oracle
