"""The studies that `lfrac reproduce` knows, in the order in which it runs them."""

from pkgutil import resolve_name

from lfrac.studies import adaptive_surrogates, linear_fractional
from lfrac.studies.study import Study

STUDIES = {
    name: f"{paper.__name__}.{place}"
    for paper in (linear_fractional, adaptive_surrogates)
    for name, place in paper.STUDIES.items()
}


def get_study(name: str | Study) -> Study:
    if isinstance(name, Study):
        return name
    if name not in STUDIES:
        raise ValueError(f"unknown study {name!r}; the known ones are {', '.join(STUDIES)}")
    return resolve_name(STUDIES[name])
