"""Jiang et al.: projected gradient descent in the space of a few surrogate losses."""

from lfrac.adaptive.classifier import AdaptiveSurrogateClassifier
from lfrac.adaptive.projection import project

__all__ = ["AdaptiveSurrogateClassifier", "project"]
