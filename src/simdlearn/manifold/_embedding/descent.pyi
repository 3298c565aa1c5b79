from numpy.typing import ArrayLike

from .._forces.pairs import Layout

class Descent:
    def __init__(self, layout: Layout, mobility: ArrayLike) -> None: ...
    def restart(self) -> None: ...
    def advance(
        self, pull: float, push: float, rate: float, momentum: float, max_move: float
    ) -> float: ...
