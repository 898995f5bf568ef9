"""The module paths that pickles name: public ones in new files, and the private ones of release 0.1.0."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TypeVar

Named = TypeVar("Named", bound=Callable[..., object])

# What the pickles and the printed Python of release 0.1.0 name, and where it is found now.
OLD_PATHS = {
    "lfrac._estimators": "lfrac",
    "lfrac._estimators.adaptive": "lfrac",
    "lfrac._estimators.metric": "lfrac",
    "lfrac._estimators.plugin": "lfrac",
    "lfrac._estimators.scoring": "lfrac.metrics.scorers",
    "lfrac._estimators.utility": "lfrac",
    "lfrac._math": "lfrac",
    "lfrac._math.calibration": "lfrac.utility.calibration",
    "lfrac._math.constraint": "lfrac",
    "lfrac._math.counts": "lfrac.metrics.counts",
    "lfrac._math.design": "lfrac.linear.design",
    "lfrac._math.features": "lfrac.linear.features",
    "lfrac._math.losses": "lfrac.linear.losses",
    "lfrac._math.metric": "lfrac",
    "lfrac._math.names": "lfrac.metrics.names",
    "lfrac._math.profile": "lfrac",
    "lfrac._math.ranking": "lfrac.metrics.ranking",
    "lfrac._math.thresholds": "lfrac.metrics.thresholds",
    "lfrac._solvers": "lfrac",
    "lfrac._solvers.projection": "lfrac.adaptive.projection",
    "lfrac._studies": "lfrac.studies",
    "lfrac._studies.baselines": "lfrac.studies.baselines",
}
OLD_NAMES = {"PlugIn": "HoldOutThreshold"}


def public(module: str) -> Callable[[Named], Named]:
    """Have pickles name a class by its public path, so that its file is free to move."""

    def rename(thing: Named) -> Named:
        thing.__module__ = module
        return thing

    return rename


class _OldPaths(MetaPathFinder, Loader):
    """Imports each of `OLD_PATHS` as a module that passes every name on to the new one."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in OLD_PATHS else None

    def exec_module(self, module: ModuleType) -> None:
        home = import_module(OLD_PATHS[module.__name__])
        vars(module)["__getattr__"] = lambda name: getattr(home, OLD_NAMES.get(name) or name)


sys.meta_path.append(_OldPaths())
