"""Least squares of a scan's values on rows of images.

A slight ridge zeroes the rows that the weights leave unseen.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from parkpet.imaging.volume import Floats, Mask


def _solve(gram: Floats, energies: Floats, products: Floats) -> Floats:
    ridge = np.diag(1e-5 * energies.astype(np.float64) + 1e-12)
    solution: Floats = np.linalg.solve(gram + ridge, products).astype(np.float32)
    return solution


def regress(rows: Floats, values: Floats, weights: Floats | Mask) -> Floats:
    weighted = rows * weights.astype(np.float32)
    return _solve(weighted @ rows.T, np.vecdot(rows, rows), weighted @ values)


@dataclass(frozen=True, eq=False)
class Regressors:
    """Rows that many scans are fitted with, so that their products are worth keeping."""

    rows: Floats
    gram: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        return cls(np.ascontiguousarray(rows), _gram(rows))

    def first(self, count: int) -> Self:
        return type(self)(self.rows[:count], self.gram[:count, :count])

    def fit(self, values: Floats, known: Mask) -> Floats:
        """The gain of each row, for one set of values or a stack of them."""
        gram = self.gram - _gram(self.rows.compress(~known, axis=1))
        return _solve(gram, self.gram.diagonal(), self.rows @ np.where(known, values, 0).T)


def _gram(rows: Floats) -> Floats:
    """In double precision, so that a difference of two leaves no noise in what is unseen."""
    exact = rows.astype(np.float64)
    return exact @ exact.T
