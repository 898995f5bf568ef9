"""The experiments of Bao and Sugiyama."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Each study, as "module:attribute". Nothing is imported until it is used.
STUDIES = {
    "f1-jaccard": "benchmark:TABLES",
    "converged-svms": "benchmark:OTHER_PROTOCOL",
    "small-samples": "benchmark:SMALL_SAMPLES",
    "rare-positives": "benchmark:RARE_POSITIVES",
    "table-misses": "misses:MISSES",
}
