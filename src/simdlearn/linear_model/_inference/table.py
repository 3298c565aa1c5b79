"""The tables that `summary` returns."""

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates:
    """Wald statistics, one row an estimate. Those that the data cannot settle are NaN.

    Attributes
    ----------
    names : list of str
        With three or more classes, each name begins with its class.
    coef, std_err, z, p_value : ndarray of shape (n_rows,)
    cov : ndarray of shape (n_rows, n_rows)
    conf_int : ndarray of shape (n_rows, 2)
        The interval of `coef`, at the confidence `level`.
    title : str
    notes : list of str
        What the figures mean, and any trouble found.
    """

    names: list[str]
    coef: np.ndarray
    cov: np.ndarray
    level: float
    title: str
    notes: list[str]

    @property
    def std_err(self) -> np.ndarray:
        return np.sqrt(np.abs(self.cov.diagonal()))

    @property
    def z(self) -> np.ndarray:
        return self.coef / self.std_err

    @property
    def p_value(self) -> np.ndarray:
        return 2 * ndtr(-np.abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        return self.coef[:, None] + np.outer(self.std_err, ndtri(self._tails()))

    def _tails(self) -> tuple[float, float]:
        return (1 - self.level) / 2, (1 + self.level) / 2

    def _columns(self) -> dict[str, np.ndarray]:
        columns = {name: getattr(self, name) for name in ("coef", "std_err", "z", "p_value")}
        return columns | dict(zip(("conf_low", "conf_high"), self.conf_int.T, strict=True))

    def _remarks(self) -> list[str]:
        return self.notes

    def to_frame(self) -> Any:
        """The table as a pandas DataFrame, indexed by `names`.

        Returns
        -------
        DataFrame
        """
        import pandas as pd

        return pd.DataFrame(self._columns(), self.names)

    def _cells(self) -> list[tuple[str, ...]]:
        columns, (low, high) = self._columns(), self._tails()
        bounds = {"conf_low": f"[{low:g}", "conf_high": f"{high:g}]"}
        rows = zip(self.names, *columns.values(), strict=True)
        return [
            ("", *(bounds.get(name, name) for name in columns)),
            *((name, *(f"{value:.4g}" for value in row)) for name, *row in rows),
        ]

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        ]
        notes = [fill(note, max(len(lines[0]), 72)) for note in self._remarks()]
        return "\n\n".join([self.title, "\n".join(lines), *notes])

    def _repr_html_(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            figures = "".join(f"<{tag}>{cell}</{tag}>" for cell in row[1:])
            return f"<tr><th>{escape(row[0])}</th>{figures}</tr>"

        head, *body = self._cells()
        return (
            f"<table><caption>{escape(self.title)}</caption><thead>{line(head, 'th')}</thead>"
            f"<tbody>{''.join(line(row, 'td') for row in body)}</tbody></table>"
            + "".join(f"<p>{escape(note)}</p>" for note in self._remarks())
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Estimates):
    """The `Estimates` of the coefficients against the reference class, the intercept first.

    Attributes
    ----------
    odds_ratio : ndarray of shape (n_rows,)
    log_likelihood, aic, bic : float
        Like the next, each is NaN where it is not valid; docs/inference.md says where.
    pseudo_r2 : float
        McFadden's.
    lr_statistic, lr_df, lr_p_value : float
        The likelihood-ratio test that every coefficient but the intercepts is zero.
    marginal_effects : Estimates or None
        If they were asked for.
    """

    pseudo_r2: float
    log_likelihood: float = np.nan
    aic: float = np.nan
    bic: float = np.nan
    lr_statistic: float = np.nan
    lr_df: float = np.nan
    lr_p_value: float = np.nan
    marginal_effects: Estimates | None = None

    @property
    def odds_ratio(self) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            return np.exp(self.coef)

    def _columns(self) -> dict[str, np.ndarray]:
        return super()._columns() | {"odds_ratio": self.odds_ratio}

    def _remarks(self) -> list[str]:
        fit = f"Pseudo R-squared {self.pseudo_r2:.4g}"
        if not np.isnan(self.aic):
            fit += f", AIC {self.aic:.8g}, BIC {self.bic:.8g}"
        if not np.isnan(self.lr_df):
            fit += (
                f". Likelihood-ratio test: {self.lr_statistic:.6g} on {self.lr_df:.0f} degrees of "
                f"freedom, p = {self.lr_p_value:.4g}"
            )
        return [fit + ".", *self.notes]
