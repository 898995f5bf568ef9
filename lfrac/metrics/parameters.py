"""What lets a search vary a metric or a constraint, and lets pickle and skops save it."""

from collections import defaultdict
from copy import deepcopy
from inspect import signature
from typing import Any, Self


class Parametrised:
    """An object that is nothing but the arguments that it was made with, and is saved as those alone."""

    _arguments: dict[str, Any]

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        given = signature(cls.__init__).bind_partial(self, *args, **keywords)
        given.apply_defaults()
        self._arguments = {name: value for name, value in given.arguments.items() if name != "self"}
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, as scikit-learn's estimators give theirs."""
        params = dict(self._arguments)
        for name, value in self._arguments.items():
            if deep and isinstance(value, Parametrised):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change some arguments. If the new ones are refused, nothing changes."""
        arguments = dict(self._arguments)
        nested: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in params.items():
            name, _, inner = key.partition("__")
            if name not in arguments:
                raise ValueError(f"{self!r} has no parameter {name!r}. It has: {', '.join(arguments)}.")
            if inner:
                nested[name][inner] = value
            else:
                arguments[name] = value
        for name, inner_params in nested.items():
            if not isinstance(arguments[name], Parametrised):
                raise ValueError(f"The {name} of {self!r} has no parameters.")
            arguments[name] = deepcopy(arguments[name]).set_params(**inner_params)
        type(self)(**arguments)
        self.__setstate__(arguments)
        return self

    def __sklearn_clone__(self) -> Self:
        return deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.1.0 saved every attribute, of which only the arguments are needed."""
        known = signature(type(self).__init__).parameters
        self._arguments |= {name: state[name] for name in known if name in state}
        type(self).__init__(self, **self._arguments)
