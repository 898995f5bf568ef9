"""Jiang et al.: projected gradient descent in the space of a few surrogate losses. Start at `descent.py`."""

from lfrac.adaptive.classifier import AdaptiveSurrogateClassifier
from lfrac.adaptive.gradients import finite_differences, interpolation
from lfrac.adaptive.projection import Projection, project

__all__ = ["AdaptiveSurrogateClassifier", "Projection", "finite_differences", "interpolation", "project"]
