"""Corrects the attribute classifier for reading one label from another that goes with it.

Where thickness goes with intensity, a classifier finds a brightened stroke thicker too. That would count against a dial
that did just as it was asked.
"""

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

IMAGES_A_LABEL, LEAST_R2 = 20, 0.6
LEAST_APART = 0.02
"""Two labels that correlate above 0.98 can't be told apart."""


class Crosstalk:
    """Regresses the readings of real images on their labels, both [N, K], and undoes what it finds."""

    def __init__(self, readings: np.ndarray, labels: np.ndarray) -> None:
        self.columns = np.flatnonzero([is_read(*pair) for pair in zip(readings.T, labels.T, strict=True)])
        known = ~np.isnan(labels[:, self.columns]).any(1)
        readings, labels = readings[known], labels[known]
        self.mixing = None
        if len(self.columns) < 2 or len(labels) < IMAGES_A_LABEL * len(self.columns):
            return
        with np.errstate(divide="ignore", invalid="ignore"):
            apart = np.linalg.eigvalsh(np.nan_to_num(np.corrcoef(labels[:, self.columns].T)))[0] >= LEAST_APART
        if apart:
            self.mixing = LinearRegression().fit(labels[:, self.columns], readings[:, self.columns])
            if not all(map(is_read, self(readings).T[self.columns], labels.T[self.columns])):
                self.mixing = None  # Undoing the mixture left mostly noise.

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        corrected = readings.copy()
        if self.mixing is not None:
            mixed = readings[:, self.columns] - self.mixing.intercept_
            corrected[:, self.columns] = mixed @ np.linalg.pinv(self.mixing.coef_.T)
        return corrected


def is_read(reading: np.ndarray, label: np.ndarray) -> bool:
    known = ~np.isnan(label)
    return len(np.unique(label[known])) > 1 and r2_score(label[known], reading[known]) >= LEAST_R2
