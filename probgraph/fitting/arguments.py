"""Checks of simple arguments that several functions share."""

import numbers


def check_count(what: str, value: object, least: int = 1) -> None:
    """Require a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{what} must be a whole number, {least} or more, but it is {value!r}.")
