"""How a search can fail."""


class SearchError(RuntimeError):
    """The search gave no plan and no proof that there is none, or one that failed the solver-free check."""


class UndecidedError(SearchError):
    """A work limit came before any plan. None has an objective below `lower_bound`."""

    def __init__(self, cause: str, lower_bound: int = 0) -> None:
        super().__init__(cause)
        self.lower_bound = lower_bound
