"""Read a metric or a constraint from the text of a flag."""

import ast
import re
from contextlib import suppress
from inspect import signature
from typing import Any

from lfrac import metrics
from lfrac.decisions.constraints import Constraint
from lfrac.metrics.base import Metric

FACTORIES = {name: getattr(metrics, name) for name in metrics.__all__ if name not in ("NAMES", "resolve")}


def parse_metric(text: str) -> Metric:
    """Return the metric. The text is parsed and never run, so its arguments must be plain values.

    >>> parse_metric("cost(fp=1,fn=5)")
    cost(fp=1, fn=5)
    """
    start, bracket, rest = text.strip().partition("(")
    name = start.strip().lower().replace("-", "_")
    if name not in FACTORIES:
        with suppress(ValueError):
            return metrics.resolve(name + bracket)
        known = ", ".join([*metrics.NAMES, *map(_usage, FACTORIES)])
        raise ValueError(f"unknown metric {text!r}; choose from {known}")
    try:
        call: Any = ast.parse(f"f({rest}", mode="eval").body
        keywords = {keyword.arg.lower(): ast.literal_eval(keyword.value) for keyword in call.keywords}
        if not isinstance(call.func, ast.Name) or len(keywords) < len(call.keywords):
            raise SyntaxError
        return FACTORIES[name](*map(ast.literal_eval, call.args), **keywords)
    except (SyntaxError, AttributeError, TypeError, OverflowError, RecursionError):
        cause = f"write {_usage(name)}, with a value for each ?"
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"cannot read the metric {text!r}: {cause}")


def _usage(name: str) -> str:
    parameters = list(signature(FACTORIES[name].__init__).parameters)[1:]
    return f"{name}({', '.join(f'{parameter}=?' for parameter in parameters)})"


def parse_constraint(text: str) -> Constraint:
    """Return the constraint.

    >>> parse_constraint("precision>=0.9, confidence=0.95")
    Constraint('precision', at_least=0.9, confidence=0.95)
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
    return Constraint(parse_metric(name), **keywords)
