"""Between text and objects: a metric from its spelling, and the Python that builds an estimator."""

import ast
from inspect import signature
from typing import Any

from sklearn.pipeline import Pipeline

import lfrac
from lfrac import metrics
from lfrac.metrics.base import Metric
from lfrac.metrics.names import NAMED

FACTORIES = {name: getattr(metrics, name) for name in metrics.__all__ if name.islower()}
WIDTH = 100


def parse_metric(text: str) -> tuple[Metric, str]:
    """The metric, and the Python for it. The text is parsed and never run: arguments are plain numbers.

    >>> parse_metric("cost(fp=1,fn=5)")
    (cost(fp=1, fn=5), 'lfrac.metrics.cost(fp=1, fn=5)')
    """
    spelling = text.strip().lower()
    name = spelling.partition("(")[0].strip().replace("-", "_")
    if name in NAMED and "(" not in spelling:
        return NAMED[name], repr(name)
    if name not in FACTORIES:
        raise ValueError(
            f"unknown metric {text!r}; choose from {', '.join([*NAMED, *map(_usage, FACTORIES)])}"
        )
    try:
        call = ast.parse("f" + spelling[spelling.index("(") :], mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError
        args = [ast.literal_eval(arg) for arg in call.args]
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        signature(FACTORIES[name]).bind(*args, **keywords)
        numbers = [*args, *keywords.values()]
        if len(keywords) < len(call.keywords) or any(
            type(n) not in (int, float) or abs(n) > 1e100 for n in numbers
        ):
            raise ValueError
    except (SyntaxError, TypeError, ValueError, RecursionError):
        raise ValueError(
            f"cannot read the metric {text!r}: write {_usage(name)}, with a number for each ?"
        ) from None
    return FACTORIES[name](*args, **keywords), f"lfrac.metrics.{name}{ast.unparse(call)[1:]}"


def _usage(name: str) -> str:
    return f"{name}({', '.join(f'{parameter}=?' for parameter in signature(FACTORIES[name]).parameters)})"


class Source:
    """Writes the expression that builds an object, and gathers the imports that it needs.

    Text goes through ``repr``, so it stays text. A metric is written as the variable ``metric``.
    """

    def __init__(self) -> None:
        self.imports: dict[str, set[str]] = {}

    def import_lines(self) -> list[str]:
        lines = (f"from {module} import {', '.join(sorted(names))}" for module, names in self.imports.items())
        return ["import lfrac", *sorted(lines)]

    def __call__(self, value: Any) -> str:
        if value is None or isinstance(value, str | int | float):
            return repr(value)
        if isinstance(value, Metric):
            return "metric"
        if isinstance(value, list | tuple):
            opening, closing = "[]" if isinstance(value, list) else "()"
            return _wrap(opening, [self(item) for item in value], closing)
        if isinstance(value, Pipeline):
            name = self._name("sklearn.pipeline", "make_pipeline")
            return _wrap(f"{name}(", [self(step) for _, step in value.steps], ")")
        kind = type(value)
        if kind.__name__.endswith("Scorer"):
            return "lfrac.scorer(metric)"
        changed = {
            key: getattr(value, key)
            for key, parameter in signature(kind).parameters.items()
            if repr(getattr(value, key)) != repr(parameter.default) or key == "metric"
        }
        return self.call(self._name(kind.__module__, kind.__name__), **changed)

    def call(self, function: str, /, *args: Any, **keywords: Any) -> str:
        parts = [*map(self, args), *(f"{key}={self(value)}" for key, value in keywords.items())]
        return _wrap(f"{function}(", parts, ")")

    def _name(self, module: str, name: str) -> str:
        if name in lfrac.__all__:
            return f"lfrac.{name}"
        public = ".".join(module.split(".")[:2]) if module.startswith("sklearn.") else module
        self.imports.setdefault(public, set()).add(name)
        return name


def _wrap(opening: str, parts: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= WIDTH - 12 and "\n" not in line:
        return line
    return opening + "".join(f"\n{part}," for part in parts).replace("\n", "\n    ") + f"\n{closing}"
