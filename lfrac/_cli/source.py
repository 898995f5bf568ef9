"""Between text and objects: a metric from its spelling, and the Python that builds an estimator."""

import ast
import re
from contextlib import suppress
from inspect import signature
from typing import Any

from sklearn.pipeline import Pipeline

import lfrac
from lfrac import metrics
from lfrac.decisions.constraints import Constraint
from lfrac.metrics.base import Metric

FACTORIES = {name: getattr(metrics, name) for name in metrics.__all__ if name not in ("NAMES", "resolve")}
WIDTH = 88


def parse_metric(text: str) -> tuple[Metric, str]:
    """The metric, and the Python for it. The text is parsed and never run: arguments are plain values.

    >>> parse_metric("cost(fp=1,fn=5)")
    (cost(fp=1, fn=5), 'lfrac.metrics.cost(fp=1, fn=5)')
    """
    start, bracket, rest = text.strip().partition("(")
    name = start.strip().lower().replace("-", "_")
    if name not in FACTORIES:
        with suppress(ValueError):
            return metrics.resolve(name + bracket), repr(name)
        known = ", ".join([*metrics.NAMES, *map(_usage, FACTORIES)])
        raise ValueError(f"unknown metric {text!r}; choose from {known}")
    try:
        call = ast.parse(f"f({rest}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError
        args = [ast.literal_eval(arg) for arg in call.args]
        keywords = {str(keyword.arg).lower(): ast.literal_eval(keyword.value) for keyword in call.keywords}
        signature(FACTORIES[name].__init__).bind(None, *args, **keywords)
        numbers = [n for n in (*args, *keywords.values()) if not isinstance(n, str | list)]
        if len(keywords) < len(call.keywords) or any(abs(n) > 1e100 for n in numbers):
            raise ValueError
    except (SyntaxError, TypeError, ValueError, RecursionError):
        raise ValueError(
            f"cannot read the metric {text!r}: write {_usage(name)}, with a value for each ?"
        ) from None
    return FACTORIES[name](*args, **keywords), Source().call(f"lfrac.metrics.{name}", *args, **keywords)


def _usage(name: str) -> str:
    parameters = list(signature(FACTORIES[name].__init__).parameters)[1:]
    return f"{name}({', '.join(f'{parameter}=?' for parameter in parameters)})"


def parse_constraint(text: str) -> tuple[Constraint, str]:
    """The constraint, and the Python for it.

    >>> parse_constraint("precision>=0.9, confidence=0.95")[1]
    "lfrac.Constraint('precision', at_least=0.9, confidence=0.95)"
    """
    spelled = text.replace(">=", ",at_least=").replace("<=", ",at_most=")
    name, *options = re.split(r",\s*(?=at_least|at_most|confidence|max_gap|per_group)", spelled)
    try:
        pairs = (option.strip().split("=") for option in options or [""])
        keywords: dict[str, Any] = {
            key.strip(): True if key == "per_group" and not value else float("=".join(value))
            for key, *value in pairs
        }
        signature(Constraint.__init__).bind(None, name, **keywords)
    except (TypeError, ValueError):
        examples = "'precision>=0.9', 'recall>=0.8,confidence=0.95' or 'positive_rate,max_gap=0.02'"
        raise ValueError(f"cannot read the constraint {text!r}: write one such as {examples}") from None
    metric, code = parse_metric(name)
    return Constraint(metric, **keywords), Source().call("lfrac.Constraint", Variable(code), **keywords)


class Variable(str):
    """Python that is written as it stands."""


class Source:
    """Writes the expression that builds an object, and gathers the imports that it needs.

    Text goes through ``repr``, so it stays text. Metrics and constraints are written as variables.
    """

    def __init__(self) -> None:
        self.imports: dict[str, set[str]] = {}

    def import_lines(self) -> list[str]:
        lines = (f"from {module} import {', '.join(sorted(names))}" for module, names in self.imports.items())
        return ["import lfrac", *sorted(lines)]

    def __call__(self, value: Any) -> str:
        if isinstance(value, Variable):
            return value
        if value is None or isinstance(value, str | int | float):
            return repr(value)
        if isinstance(value, Metric):
            return "metric"
        if isinstance(value, list) and value and isinstance(value[0], Constraint):
            return "constraint"
        if isinstance(value, list | tuple):
            opening, closing = "[]" if isinstance(value, list) else "()"
            return _wrap(opening, [self(item) for item in value], closing)
        if isinstance(value, Pipeline):
            name = self._name("sklearn.pipeline", "make_pipeline")
            return _wrap(f"{name}(", [self(step) for _, step in value.steps], ")")
        kind = type(value)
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
        public = "lfrac.studies.baselines" if name in lfrac.studies.baselines.__all__ else public
        self.imports.setdefault(public, set()).add(name)
        return name


def _wrap(opening: str, parts: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= WIDTH and "\n" not in line:
        return line
    return opening + "".join(f"\n{part}," for part in parts).replace("\n", "\n    ") + f"\n{closing}"
