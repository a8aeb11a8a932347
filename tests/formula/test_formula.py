"""A formula's columns, against those of statsmodels' formulas, which patsy makes."""

import io
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_linear_book import (
    FormulaTransformer,
    LeastSquares,
    PathSearchCV,
    UnseenLevelWarning,
)
from sklearn_linear_book._validation.factors import on_held_out_rows
from tests.support.people import people, scores

X = people()
NEW = people(40, seed=1).assign(age=np.linspace(X.age.min(), X.age.max(), 40))
EXAMPLE = "bs(age, df=4) * sex + np.log(income) + region"
FORMULAS = [
    EXAMPLE,
    "~ age",
    "0 + sex + region",
    "sex * region - 1",
    "sex:region",
    "0 + sex:region",
    "age:sex + sex:region:smokes",
    "age:sex + age + region/income",
    "sex * region * smokes * age",
    "(age + sex + region) ** 2 - sex:region",
    "C(visits) * age + smokes",
    "C(region, Treatment('east')) + C(sex, levels=['M', 'F'])",
    "C(region, Sum) * C(visits, Helmert)",
    "C(region, Diff) + C(visits, Poly)",
    "center(age) + standardize(income) + I(center(age) ** 2)",
    "I(age > 50) * I(sex == 'F') + I((age < 30) | ~smokes)",
    "np.where(age > 50, income, 0) + np.minimum(age, 60) + np.round(income, 1)",
    "bs(age, knots=[60, 40], degree=2) + bs(np.log(age), 5, include_intercept=True)",
    "bs(visits, df=6) + bs(age, df=3, degree=1, lower_bound=0, upper_bound=100)",
    "cr(age, df=4, constraints='center') + cr(income, df=3) + cc(age, df=4)",
    "I(age - np.pi + income) + I(center(age) > -5)",
    "bs(age, df=4):region + Q('income')",
]


def columns(formula, X):
    return FormulaTransformer(formula).set_output(transform="pandas").fit_transform(X)


def in_polars(X):
    frame = pl.from_pandas(X.astype({"region": str}))
    return frame.cast({"region": pl.Enum(list(X.region.cat.categories))})


@pytest.mark.parametrize("library", [pd.DataFrame, in_polars])
@pytest.mark.parametrize("formula", FORMULAS)
def test_columns_and_names_are_those_of_statsmodels(formula, library):
    expected = patsy.dmatrix(formula, X, return_type="dataframe")
    (new,) = patsy.build_design_matrices([expected.design_info], NEW)
    is_kept = expected.columns != "Intercept"
    step = FormulaTransformer(formula).fit(library(X))
    assert list(step.get_feature_names_out()) == list(expected.columns[is_kept])
    assert list(step.terms_) == [
        name for name in expected.design_info.term_names if name != "Intercept"
    ]
    assert_allclose(step.transform(library(X)), expected.loc[:, is_kept], atol=1e-10)
    assert_allclose(step.transform(library(NEW)), new[:, is_kept], atol=1e-10)
    assert_allclose(step.transform(library(NEW[:1])), new[:1, is_kept], atol=1e-10)


def test_poly_is_orthonormal_and_scale_has_unit_variance():
    step = FormulaTransformer("poly(age, 3) + scale(income)").fit(X)
    Q, R = np.linalg.qr(np.vander(X.age - 50, 4, increasing=True))
    new = np.vander(NEW.age - 50, 4, increasing=True) @ np.linalg.inv(R)
    signs = np.sign(np.diag(R))
    assert_allclose(step.transform(X)[:, :3], (Q * signs)[:, 1:], atol=1e-10)
    assert_allclose(step.transform(NEW)[:, :3], (new * signs)[:, 1:], atol=1e-10)
    scaled = (NEW.income - X.income.mean()) / X.income.std()
    assert_allclose(step.transform(NEW)[:, 3], scaled)


def test_a_spline_beyond_its_knots():
    far = pd.DataFrame({"age": [5.0, 95.0]})
    step = FormulaTransformer("bs(age, df=5)").fit(X)
    basis = BSpline(step.learned_["bs(age, df=5)"]["knots"], np.eye(6)[:, 1:], 3)
    assert_allclose(step.transform(far), basis([X.age.min(), X.age.max()]), atol=1e-12)
    step = FormulaTransformer("bs(age, df=5, extrapolation='extend')").fit(X)
    assert_allclose(step.transform(far), basis(far.age), atol=1e-12)
    step = FormulaTransformer("bs(age, df=5, extrapolation='raise')").fit(X)
    with pytest.raises(ValueError, match=r"\['age'\].*beyond"):
        step.transform(far)


def test_a_natural_spline_is_straight_beyond_its_knots():
    step = FormulaTransformer("cr(age, df=4)").fit(X)
    far = step.transform(pd.DataFrame({"age": [90.0, 100, 110]}))
    assert_allclose(far[1], (far[0] + far[2]) / 2)


def test_levels_go_by_value_and_columns_by_name():
    step = FormulaTransformer("region * sex + C(visits) + smokes").fit(X)
    expected = step.transform(NEW)
    other = NEW.astype(
        {"region": str, "sex": "category", "visits": float, "smokes": int}
    )
    other = other.drop(columns="age").iloc[:, ::-1].assign(day=pd.Timestamp(0))
    for rows in (other, in_polars(NEW), pa.Table.from_pandas(NEW)):
        assert_array_equal(step.transform(rows), expected)


def test_a_gap_is_a_level_and_a_declared_level_without_rows_is_not():
    values = ["b", None, "a", "b"]
    declared = pd.DataFrame({"f": pd.Categorical(values, ["z", "b", "a"])})
    assert columns("f", declared).to_dict("list") == {
        "f[T.a]": [0, 0, 1, 0],
        "f[T.nan]": [0, 1, 0, 0],
    }
    for frame in (pd.DataFrame({"f": values}), pl.DataFrame({"f": values})):
        assert list(columns("f", frame)) == ["f[T.b]", "f[T.nan]"]
    for truths in ([None, True, False], [True, False, None]):
        for frame in (pd.DataFrame({"f": truths}), pl.DataFrame({"f": truths})):
            assert list(columns("f", frame)) == ["f[T.True]", "f[T.nan]"]
    numbers = pd.DataFrame({"f": [2, np.nan, 1]})
    assert_array_equal(columns("C(f)", numbers), [[1, 0], [0, 1], [0, 0]])


@pytest.mark.parametrize("formula", ["0 + sex", "sex + sex:age", "C(sex, Sum)"])
@pytest.mark.parametrize("level", ["X", None])
def test_an_unseen_level_gives_zeros_and_a_warning(formula, level):
    step, new = FormulaTransformer(formula).fit(X), NEW[:1].assign(sex=level)
    with pytest.warns(UnseenLevelWarning, match="'sex'") as caught:
        assert not step.transform(new).any()
    assert [each.filename for each in caught] == [__file__]
    with on_held_out_rows():
        step.transform(new)


@pytest.mark.parametrize(
    "formula, message",
    [
        ("y ~ age", "left-hand side"),
        ("age | sex", "several parts"),
        ("age +", "cannot be read"),
        ("np.log(age", "cannot be read"),
        ("age income", "cannot be read"),
        ("1", "gives no column"),
        ("", "gives no column"),
        ("agee", "'agee'.*Did you mean 'age'"),
        (". - agee", "'agee'"),
        ("`my age`", "'my age'"),
        ("bs(age, knots=FORMULAS)", "'FORMULAS'.*none of your variables"),
        ("scores(age)", "calls scores"),
        ("I(age - np.mean(age))", "calls np.mean"),
        ("I(age - age.mean())", "calls age.mean"),
        ("I(age[::-1])", "cannot be computed"),
        ("np.log(age, income)", "1 argument"),
        ("I(age ^ 2)", r"'\*\*'"),
        ("I(20 < age < 30)", "join comparisons"),
        ("offset(age)", "offset_column"),
        ("2:age", "reads no column"),
        ("np.log(sex)", "'sex' holds text"),
        ("I(sex == 1)", "differs in type"),
        ("I(age == 'a')", "is text"),
        ("np.log(visits)", r"\['visits'\].*infinite in \d+ rows"),
        ("bs(age, dof=4)", r"must fit bs\(x, df"),
        ("bs(age, df=2)", r"\['age'\].*df"),
        ("bs(age, knots=[10])", "knots must lie between"),
        ("poly(visits, 4)", "distinct values"),
        ("C(age)", "'age'.*ID"),
        ("C(sex, Treatment('X'))", "reference 'X'"),
        ("C(sex, levels=['F'])", r"\['M'\]"),
        ("C(sex, Other)", "unknown contrasts"),
    ],
)
def test_a_bad_formula_is_refused(formula, message):
    step = FormulaTransformer(formula)
    with pytest.raises(ValueError, match=message):
        step.fit(X)
    with pytest.raises(NotFittedError):
        step.transform(X)


@pytest.mark.parametrize(
    "name, value",
    [
        ("age", np.nan),
        ("age", None),
        ("age", np.inf),
        ("age", "40"),
        ("age", pd.Timestamp(0)),
        ("sex", 1),
        ("visits", "1"),
        ("sex", pd.Timestamp(0)),
        ("smokes", "yes"),
    ],
)
def test_a_gap_in_a_number_or_another_type_is_refused_by_name(name, value):
    step = FormulaTransformer("I(age > 30) + sex + C(visits) + smokes").fit(X)
    with pytest.raises(ValueError, match=f"'{name}'"):
        step.transform(NEW.assign(**{name: value}))
    with pytest.raises(ValueError, match=f"lacks the columns \\['{name}'\\]"):
        step.transform(NEW.drop(columns=name))


ODD = ["a b", "a_b", "a-b", "lambda", "x.y", "1", "it's", "µg", "print(1)", "C", "np"]


@pytest.mark.parametrize("name", [*ODD, "a`b", 'a"b', "_q0_", "~", "."])
def test_a_name_is_never_code(name, capsys):
    frame = pd.DataFrame({each: np.arange(1.0, 4) + k for k, each in enumerate(ODD)})
    frame[name] = [7.0, 8, 9]
    for written in [f"Q({name!r})", *[f"`{name}`"] * ("`" not in name)]:
        found = columns(f"{written} + np.log({written})", frame)
        assert_allclose(found, np.c_[frame[name], np.log(frame[name])])
    pd.testing.assert_frame_equal(columns(".", frame), frame)
    assert not capsys.readouterr().out


def test_keywords_and_dotted_names_need_no_backticks():
    frame = pd.DataFrame({"lambda": [1.0, 2], "sample.yr": [3.0, 5]})
    assert columns("I(2 * lambda) + center(sample.yr)", frame).to_dict("list") == {
        "I(2 * lambda)": [2, 4],
        "center(sample.yr)": [-1, 1],
    }


@pytest.mark.parametrize("level", ["print(1)", "a`b", "{x}", "a) + (b", "it's", "~"])
def test_a_level_is_never_code(level):
    frame = pd.DataFrame({"f": [" ", level]})
    assert columns("f", frame).to_dict("list") == {f"f[T.{level}]": [0, 1]}
    found = columns(f"C(f, Treatment({level!r})) + I(f == {level!r})", frame)
    assert_array_equal(found, [[1, 0], [0, 1]])


def test_output_keeps_the_index_and_x_is_not_changed():
    frame = X.set_axis(np.arange(len(X))[::-1] // 2)
    before, found = frame.copy(), columns(EXAMPLE, frame)
    assert found.index.equals(frame.index)
    pd.testing.assert_frame_equal(frame, before)
    step = clone(FormulaTransformer(EXAMPLE).set_output(transform="polars"))
    assert step.fit_transform(in_polars(X)).equals(pl.from_pandas(found))


def test_a_saved_model_holds_only_plain_values():
    step = FormulaTransformer(" + ".join([*FORMULAS[10:], "poly(age, 2)"])).fit(X)
    expected, saved = step.transform(NEW), pickle.dumps(step)
    step.set_params(formula="age")  # Only the next fit reads it.
    assert_array_equal(step.transform(NEW), expected)
    assert_array_equal(pickle.loads(saved).transform(NEW), expected)
    texts = {a for _, a, _ in pickletools.genops(saved) if isinstance(a, str)}
    modules = {t for t in texts if t.startswith(("formulaic", "sklearn", "pandas"))}
    assert modules == {"sklearn_linear_book.formula"}

    class OnlyPlain(pickle.Unpickler):
        def find_class(self, module, name):
            raise AssertionError(f"{module}.{name}")

    OnlyPlain(io.BytesIO(pickle.dumps(step._design))).load()
    file = skops.io.dumps(step)
    trusted = ["sklearn_linear_book.formula.FormulaTransformer"]
    assert skops.io.get_untrusted_types(data=file) == trusted
    assert_array_equal(skops.io.loads(file, trusted).transform(NEW), expected)


def test_a_search_learns_in_each_fold_and_can_choose_the_formula():
    rare = X.assign(sex=["X", *X.sex[1:]])
    model = make_pipeline(FormulaTransformer(EXAMPLE), LeastSquares())
    grid = {
        "formulatransformer__formula": ["age + sex", EXAMPLE],
        "leastsquares__alpha": [0.01, 1.0],
    }
    search = PathSearchCV(model, grid, cv=3, scoring="r2").fit(rare, scores(X))
    with pytest.warns(UnseenLevelWarning):
        expected = GridSearchCV(model, grid, cv=3).fit(rare, scores(X))
    assert search.best_params_ == expected.best_params_
    means = [each.cv_results_["mean_test_score"] for each in (search, expected)]
    assert_allclose(*means)


def test_a_missing_formulaic_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "formulaic", None)
    with pytest.raises(ImportError, match=r"sklearn-linear-book\[formula\]"):
        FormulaTransformer("age").fit(X)


@pytest.mark.slow
def test_formulaic_loads_only_on_use():
    code = (
        "import sys, sklearn_linear_book as book\n"
        "assert 'sklearn_linear_book.formula' not in sys.modules\n"
        "book.FormulaTransformer('age')\n"
        "assert 'formulaic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@parametrize_with_checks([FormulaTransformer(".")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("formula", ["I(flags & 2)", "I(flags | 1)", "I(~flags)"])
def test_bits_of_a_number_are_not_taken_for_its_truth(formula):
    frame = pd.DataFrame({"flags": [0, 1, 2, 3]})
    with pytest.raises(ValueError, match="take truth values"):
        FormulaTransformer(formula).fit(frame)
    joined = "I((flags > 0) & ~(flags > 2))"
    assert_array_equal(
        FormulaTransformer(joined).fit_transform(frame),
        patsy.dmatrix(joined, frame)[:, 1:],
    )


@pytest.mark.parametrize(
    "output, setting",
    [("default", "set_output"), ("pandas", "verbose_feature_names_out=False")],
)
def test_names_lost_in_front_of_a_formula_name_the_setting(output, setting):
    rows = pd.DataFrame({"age": [20, np.nan, 40], "sex": ["F", "M", "M"]})
    fill = make_column_transformer((SimpleImputer(), ["age"]), remainder="passthrough")
    formula = FormulaTransformer("np.log(age) + sex")
    with pytest.raises(ValueError, match=setting) as caught:
        make_pipeline(fill.set_output(transform=output), formula).fit(rows)
    assert "your variables" not in str(caught.value)


@pytest.mark.parametrize("formula", ["0 + f", "f", "C(f, Helmert)"])
def test_a_gap_beside_the_level_nan_has_its_own_name(formula):
    rows = pd.DataFrame({"f": ["a", "nan", None, "nan"]})
    step, filled = FormulaTransformer(formula).fit(rows), rows.fillna("nan_")
    other = FormulaTransformer(formula).fit(filled)
    assert_array_equal(step.get_feature_names_out(), other.get_feature_names_out())
    assert_array_equal(step.transform(rows), other.transform(filled))
