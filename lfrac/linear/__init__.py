"""What both papers use: losses of the margin, the profile of a linear model, and Newton's method."""

from lfrac.linear.losses import LOSSES, discrepant
from lfrac.linear.profile import SurrogateProfile

__all__ = ["LOSSES", "SurrogateProfile", "discrepant"]
