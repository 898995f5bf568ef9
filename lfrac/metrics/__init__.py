"""Metrics with parameters. The others go by name: ``NAMES`` lists them."""

from lfrac.metrics.names import (
    NAMED,
    cost,
    f_beta,
    gower_legendre,
    precision_at_k,
    recall_at_k,
    tversky,
    weighted_accuracy,
)

__all__ = [
    "NAMES",
    "cost",
    "f_beta",
    "gower_legendre",
    "precision_at_k",
    "recall_at_k",
    "tversky",
    "weighted_accuracy",
]

NAMES = tuple(NAMED)
