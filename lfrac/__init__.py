"""Train classifiers for the metric itself.

The supported names are those in ``__all__``, here and in each sub-package. ``__init__.pyi`` lists them, and
each is imported on first use, so that the command line starts at once.
"""

import lazy_loader

from lfrac import _migrations  # noqa: F401 (it lets the pickles of earlier releases load)

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
