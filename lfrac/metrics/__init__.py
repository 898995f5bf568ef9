"""Metrics with parameters. The others go by name: ``NAMES`` lists them."""

from lfrac.metrics.averages import cost_matrix
from lfrac.metrics.catalogue import (
    cost,
    f_beta,
    gower_legendre,
    precision_at_k,
    precision_at_recall,
    profit,
    recall_at_k,
    tversky,
    weighted_accuracy,
)
from lfrac.metrics.names import NAMED, average, resolve

__all__ = [
    "NAMES",
    "average",
    "cost",
    "cost_matrix",
    "f_beta",
    "gower_legendre",
    "precision_at_k",
    "precision_at_recall",
    "profit",
    "recall_at_k",
    "resolve",
    "tversky",
    "weighted_accuracy",
]

NAMES = tuple(NAMED)
