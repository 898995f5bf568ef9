"""The studies that `lfrac reproduce` knows, in the order in which it runs them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lfrac._studies.runner import Study

# One line a study, "name": "module:attribute", for a module in this folder. Nothing is imported until used.
STUDIES: dict[str, str] = {
    "f1-jaccard": "first_talk:TABLES",
    "small-samples": "first_talk:SMALL_SAMPLES",
    "rare-positives": "first_talk:RARE_POSITIVES",
    "table-misses": "first_talk_misses:MISSES",
    "proxy-labels": "second_talk:PROXY_LABELS",
    "flipped-labels": "second_talk:FLIPPED_LABELS",
    "noisy-features": "second_talk:NOISY_FEATURES",
    "prbep": "second_talk:PRBEP",
}


def get_study(name: str) -> "Study":
    if name not in STUDIES:
        raise ValueError(f"unknown study {name!r}; the known ones are {', '.join(STUDIES)}")
    module, attribute = STUDIES[name].split(":")
    return getattr(import_module(f"lfrac._studies.{module}"), attribute)
