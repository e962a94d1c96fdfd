"""Optional dependencies, imported on first use."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}, which is not installed. Run `pip install {package}`, "
            f'or install the extra with `pip install "probgraph[{extra}]"`.'
        ) from error
