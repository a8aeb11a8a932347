"""Load every kernel of an installed package, and fit with some of them."""

from importlib import import_module
from pkgutil import iter_modules

from sklearn_linear_book import CrammerSingerSVM, _native

for module in iter_modules(_native.__path__):
    import_module(f"{_native.__name__}.{module.name}")
for solver in ("coordinate", "newton"):
    assert CrammerSingerSVM(solver=solver).fit([[0], [1]], [0, 1]).converged_
