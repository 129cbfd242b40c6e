"""One file for each parser. Its docstring states the property, and its `TARGET` checks that."""

from importlib import import_module
from pkgutil import iter_modules

from bench.fuzz.harness import Target

NAMES = [module.name for module in iter_modules(__path__)]


def load(name: str) -> Target:
    target: Target = import_module(f"{__name__}.{name}").TARGET
    return target
