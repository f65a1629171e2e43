"""Errors from a chunk, restated for the whole input."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

# Orders the bad cells of one input, whose name comes first.
Position = tuple[Any, ...]
BAD_INPUT = (ValueError, TypeError)


def renumber(error: BaseException, noun: str, convert: Callable[[int], int]) -> int | None:
    """Convert the number in the message's first "row 3", and return the new one if there is one.

    Quoted text is the user's own, and stays as it is.
    """
    message = str(error)
    for match in re.finditer(rf"""(?<!\w)'[^']*'|"[^"]*"|\b{noun} (\d+)""", message):
        if match[1]:
            number = int(convert(int(match[1])))
            error.args = (f"{message[: match.start(1)]}{number}{message[match.end(1) :]}",)
            return number
    return None


def place(error: BaseException, position: Position) -> None:
    """Give the error a position, which stays with it on its way to the client."""
    vars(error)["position"] = position


def position_of(error: BaseException) -> Position | None:
    return vars(error).get("position")


def read_rows(position: Position, read: Callable[..., Any], *chunks: Any) -> Any:
    """`read(*chunks)`, for chunks whose first row is the last entry of `position`."""
    try:
        return read(*chunks)
    except BAD_INPUT as error:
        row = renumber(error, "row", lambda row: position[-1] + row)
        place(error, position if row is None else (*position[:-1], row))
        raise


def error_from(work: Callable[..., Any], *arguments: Any) -> BaseException | None:
    try:
        work(*arguments)
    except BAD_INPUT as error:
        return error
    return None
