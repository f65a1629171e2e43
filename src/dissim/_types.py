"""Type aliases shared by the package."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Form: TypeAlias = Literal["squared", "root", "sine", "cos", "abscos", "cos2"]
