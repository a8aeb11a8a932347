"""`IterativeImputer`, which has to be enabled only before scikit-learn 1.10."""

from importlib import import_module

from sklearn import impute

if "IterativeImputer" not in impute.__all__:
    import_module("sklearn.experimental.enable_iterative_imputer")
IterativeImputer = impute.IterativeImputer
