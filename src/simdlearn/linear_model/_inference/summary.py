"""The table that `summary` returns."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

HEADINGS = ("", "coef", "std_err", "z", "p_value", "[0.025", "0.975]", "odds_ratio")


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Wald statistics, one row a coefficient. Those that the data cannot settle are NaN.

    Attributes
    ----------
    names : list of str
        The intercept comes first. With three or more classes, each name begins with its class,
        and the figures are contrasts with the first class.
    coef, std_err, z, p_value, odds_ratio : ndarray of shape (n_rows,)
    conf_int : ndarray of shape (n_rows, 2)
        The 95% interval of `coef`.
    title : str
    notes : list of str
        What the figures mean, and any trouble found.
    """

    names: list[str]
    coef: np.ndarray
    std_err: np.ndarray
    title: str
    notes: list[str]

    @property
    def z(self) -> np.ndarray:
        return self.coef / self.std_err

    @property
    def p_value(self) -> np.ndarray:
        return 2 * ndtr(-np.abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        return self.coef[:, None] + np.outer(self.std_err, ndtri([0.025, 0.975]))

    @property
    def odds_ratio(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.coef)

    def _figures(self) -> np.ndarray:
        columns = (self.coef, self.std_err, self.z, self.p_value, self.conf_int, self.odds_ratio)
        return np.column_stack(columns)

    def to_frame(self) -> Any:
        """The table as a pandas DataFrame, indexed by `names`.

        Returns
        -------
        DataFrame
        """
        import pandas as pd

        columns = [*HEADINGS[1:5], "conf_low", "conf_high", "odds_ratio"]
        return pd.DataFrame(self._figures(), self.names, columns)

    def _cells(self) -> list[tuple[str, ...]]:
        rows = zip(self.names, self._figures(), strict=True)
        return [HEADINGS, *((name, *(f"{value:.4g}" for value in row)) for name, row in rows)]

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        ]
        notes = [fill(note, max(len(lines[0]), 72)) for note in self.notes]
        return "\n\n".join([self.title, "\n".join(lines), *notes])

    def _repr_html_(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            figures = "".join(f"<{tag}>{cell}</{tag}>" for cell in row[1:])
            return f"<tr><th>{escape(row[0])}</th>{figures}</tr>"

        head, *body = self._cells()
        return (
            f"<table><caption>{escape(self.title)}</caption><thead>{line(head, 'th')}</thead>"
            f"<tbody>{''.join(line(row, 'td') for row in body)}</tbody></table>"
            + "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        )
