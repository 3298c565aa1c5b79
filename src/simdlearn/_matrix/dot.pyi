from typing import Any

from numpy.typing import ArrayLike

def dot(a: ArrayLike, b: ArrayLike, /) -> Any: ...
