"""The experiments of Jiang et al."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Each study, as "module:attribute". Nothing is imported until it is used.
STUDIES = {
    "proxy-labels": "experiments:PROXY_LABELS",
    "flipped-labels": "experiments:FLIPPED_LABELS",
    "noisy-features": "experiments:NOISY_FEATURES",
    "corruptions": "experiments:CORRUPTIONS",
    "prbep": "experiments:PRBEP",
}
