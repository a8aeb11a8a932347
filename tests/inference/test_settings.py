"""Marginal effects at chosen values, and within groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    QuantileTransformer,
)
from statsmodels.tools.numdiff import approx_fprime

from sklearn_linear_book import (
    FormulaTransformer,
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    OrdinalLogit,
    SeparationWarning,
)
from sklearn_linear_book.inference import marginal_effects


def people(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.uniform(20, 70, n_rows),
            "sex": rng.choice(["F", "M"], n_rows),
            "kids": rng.integers(4, size=n_rows),
        }
    )
    score = (X["age"] - 45) / 15 + (X["sex"] == "M") - X["kids"] / 3
    return X, (score + rng.logistic(size=n_rows)).to_numpy()


def behind(step, model):
    return make_pipeline(
        FormulaTransformer(step) if isinstance(step, str) else step, model
    )


def only_age(step, model):
    return behind(make_column_transformer((step, ["age"])), model)


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_at_equals_statsmodels(hold, n_classes):
    X, score = people()
    X, y = X[["age", "kids"]].to_numpy(), np.digitize(score, [0, 1][: n_classes - 1])
    kind = sm.Logit if n_classes == 2 else sm.MNLogit
    peer = kind(y, sm.add_constant(X)).fit(disp=False)
    model = NewtonLogit(C=np.inf).fit(X, y)
    table = marginal_effects(model, hold(X), y, at={0: [40, 60], "x1": 2})
    assert table.settings == {"x0": [40, 60], "x1": [2, 2]}
    for k, age in enumerate([40, 60]):
        expected = peer.get_margeff(atexog={1: age, 2: 2})
        assert_allclose(table.effect[k], expected.margeff.T, rtol=1e-6)
        assert_allclose(table.stderr[k], expected.margeff_se.T, rtol=1e-5)


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, lambda X: pl.DataFrame(X.to_dict("list"))]
)
def test_at_and_by_through_a_formula_with_weights_in_a_search(frame):
    X, score = people()
    y, weight = 1 * (score > 0), np.arange(len(X)) % 3
    formula = "age * sex + I(age ** 2) + kids"
    copies = X.assign(y=y).loc[X.index.repeat(weight)].reset_index(drop=True)
    peer = smf.logit(f"y ~ {formula}", copies).fit(disp=False)
    pipeline = behind(formula, NewtonLogit(C=np.inf))
    search = GridSearchCV(pipeline, {"newtonlogit__tol": [1e-9]}, cv=2)
    rows = frame(X)
    search.fit(rows, y, newtonlogit__sample_weight=weight)
    table = marginal_effects(
        search, rows, y, sample_weight=weight, at={"age": [40, 80]}, by="sex"
    )
    assert_array_equal(rows["age"], people()[0]["age"])
    assert "the effects at [80] are extrapolated" in str(table)
    found = table.to_frame()
    assert list(found.columns[:3]) == ["age", "sex", "effect"]
    for (age, sex), own in found.groupby(["age", "sex"]):
        rows = copies[copies["sex"] == sex].assign(age=age)
        changes = {"age": age + 1e-3}, {"age": age - 1e-3}, {"sex": "M"}, {"sex": "F"}
        designs = [
            peer._transform_predict_exog(rows.assign(**change))[0] for change in changes
        ]

        def effects(params, designs=designs):
            up, down, men, women = (expit(each @ params).mean() for each in designs)
            return np.array([(up - down) / 2e-3, men - women])

        params = peer.params.to_numpy()
        J = approx_fprime(params, effects, 1e-4 * peer.bse.to_numpy(), centered=True)
        stderr = np.sqrt(np.diag(J @ peer.cov_params() @ J.T))
        assert_allclose(own["effect"][["age", "sex_M"]], effects(params), rtol=1e-4)
        assert_allclose(own["stderr"][["age", "sex_M"]], stderr, rtol=1e-4)


def test_levels_and_several_groups_for_ordered_classes():
    X, score = people()
    X["class"], y = np.where(X["kids"] > 1, "many", None), np.digitize(score, [0, 1])
    front = make_column_transformer(
        (OneHotEncoder(), ["sex"]), ("passthrough", ["age"])
    )
    model = behind(front, OrdinalLogit(C=np.inf, tol=1e-14)).fit(X, y)
    table = marginal_effects(model, X, y, at={"sex": "M"}, by=["kids", "class"])
    assert table.settings["kids"] == [0, 1, 2, 3]  # Only these pairs have rows.
    assert table.effect.shape == (4, 3, 2)
    for k, rows in X.assign(sex="M").groupby("kids"):
        up, down = (rows.assign(age=rows["age"] + step) for step in (1e-3, -1e-3))
        slope = (model.predict_proba(up) - model.predict_proba(down)).mean(0) / 2e-3
        assert_allclose(table.effect[k, :, 0], slope, rtol=1e-5)
    frame = table.to_frame()
    assert list(frame.columns[:3]) == ["sex", "kids", "class (in X)"]
    assert_allclose(frame.loc[2].loc["age", "effect"], table.effect[:, 2, 0])
    assert str(table).splitlines()[4].split()[:5] == ["M", "0", "nan", "0", "age"]


def test_groups_keep_their_offsets():
    X, score = people()
    y, offset = (2 * score).round().clip(0), np.log(X["age"].to_numpy())
    model = GeneralizedLinearModel(family="poisson", tol=1e-14).fit(X, y, offset=offset)
    table = marginal_effects(model, X, y, offset=offset, at={"kids": 1}, by="sex")
    means = X.assign(mean=model.predict(X.assign(kids=1), offset=offset))
    expected = means.groupby("sex")["mean"].mean() * model.coef_[0]
    assert_allclose(table.effect[:, 0], expected, rtol=1e-6)


def test_a_flat_stretch_has_the_slope_zero_and_a_jump_has_none():
    X, y = people()
    step = FunctionTransformer(lambda x: np.c_[np.maximum(x - 40, 0), x > 50])
    model = only_age(step, LeastSquares()).fit(X, y)
    table = marginal_effects(model, X, y, at={"age": [30, 50, 60]})
    assert_allclose(table.effect[:, 0], [0, np.nan, model[-1].coef_[0]], rtol=1e-6)
    assert table.status[:, 0].tolist() == ["", "no slope", ""]


@pytest.mark.parametrize("power", [2, 3])
def test_a_power_is_flat_at_zero_and_does_not_jump(power):
    X, y = people()
    model = behind(f"I(kids**{power})", LeastSquares()).fit(X, y)
    slopes = power * model[-1].coef_[0] * X["kids"] ** (power - 1)
    assert_allclose(marginal_effects(model, X, y).effect, slopes.mean(), rtol=1e-5)
    table = marginal_effects(model, X, y, at={"kids": 0})
    assert_allclose(table.effect, 0, atol=1e-5)


def test_a_value_that_a_formula_cannot_take_is_named():
    X, y = people()
    model = behind("log(age)", LeastSquares()).fit(X, y)
    with pytest.raises(ValueError, match=r"At {'age': 0}.*Choose others in at"):
        marginal_effects(model, X, y, at={"age": [40, 0]})


def test_a_rough_step_keeps_its_secant():
    X, y = people()
    model = only_age(QuantileTransformer(n_quantiles=400), LeastSquares())
    X["age"] = X["age"].round(1)
    table = marginal_effects(model.fit(X, y), X, y, at={"age": [45, 90]})
    ages = X[["age"]].sort_values("age")
    ends = pd.concat([ages[ages["age"] < 45][-10:-9], ages[ages["age"] > 45][9:10]])
    rise = np.diff(model.predict(X.loc[ends.index])) / np.diff(ends["age"])
    assert_allclose(table.effect[:, 0], [*rise, np.nan])


def test_a_group_with_only_gaps_has_no_slope():
    X, y = people()
    X.loc[X["kids"] == 0, "age"] = np.nan
    model = only_age(SimpleImputer(), LeastSquares()).fit(X, y)
    table = marginal_effects(model, X, y, by="kids")
    assert_allclose(table.effect[:, 0], [np.nan, *[model[-1].coef_[0]] * 3], rtol=1e-6)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_long_whole_numbers_stay_apart_beside_a_gap(frame):
    (X, y), codes = people(), [2**60, 2**60 + 1, None, None]
    own = codes * 100 if frame is pl.DataFrame else pd.array(codes * 100, "Int64")
    rows = frame({"age": X["age"].to_numpy(), "shop": own})
    model = behind("I(age**2)", LeastSquares()).fit(rows, y)
    table = marginal_effects(model, rows, y, by="shop")
    assert table.settings["shop"][:2] == codes[:2]
    ages = X["age"].groupby(np.tile([0, 1, 2, 2], 100)).mean()
    assert_allclose(table.effect[:, 0], 2 * model[-1].coef_[0] * ages, rtol=1e-6)


def test_a_binned_column_takes_any_number_and_a_code_only_its_own():
    X, score = people()
    front = make_column_transformer(
        (KBinsDiscretizer(3, strategy="uniform"), ["age"]),
        (OneHotEncoder(drop="first", handle_unknown="ignore"), ["kids", "sex"]),
    )
    model = behind(front, NewtonLogit(C=np.inf, tol=1e-14)).fit(X, y := score > 0)
    table = marginal_effects(model, X, y, at={"age": 40, "kids": 2})
    rows = pd.DataFrame({"age": 40, "sex": ["F", "M"], "kids": 2})
    change = np.diff(model.predict_proba(rows)[:, 1])
    assert_allclose(table.to_frame().loc["sex_M", "effect"], change, rtol=1e-6)
    for each in (model, NewtonLogit(categorical_features=["sex", "kids"]).fit(X, y)):
        with pytest.raises(ValueError, match=r"\[0.5\] for 'kids'.*\[0, 1, 2, 3\]"):
            marginal_effects(each, X, y, at={"kids": 0.5})


def test_no_effect_rests_on_a_separated_level():
    X, score = people()
    y = (score > 0) | (X["kids"] == 3)
    with pytest.warns(SeparationWarning):
        model = NewtonLogit(C=np.inf, categorical_features=["sex", "kids"]).fit(X, y)
    table = marginal_effects(model, X, y, at={"kids": [1, 3]})
    rest = X.assign(y=1 * y)[X["kids"] < 3]
    peer = smf.logit("y ~ age + sex + C(kids)", rest).fit(disp=False)
    p = peer.predict(X.assign(kids=1))
    assert_allclose(table.effect[0, 0], (p * (1 - p)).mean() * peer.params["age"])
    assert table.status[:, 0].tolist() == ["", "separated"]
    assert marginal_effects(model, X, y, at={"age": 40}).status[0, 0] == ""
    by_kids = marginal_effects(model, X, y, by="kids")
    assert by_kids.status[:, 0].tolist() == ["", "", "", "separated"]
    assert by_kids.status[3, 2:].tolist() == ["", "", "separated"]


@pytest.mark.parametrize(
    "model, status", [(NewtonLogit(C=np.inf), "aliased"), (LeastSquares(), "")]
)
def test_no_effect_rests_on_a_cell_without_rows(model, status):
    X, score = people()
    X.loc[X["kids"] == 3, "sex"] = "F"
    model = behind("age + sex * C(kids)", model).fit(X, y := 1 * (score > 0))
    table = marginal_effects(model, X, y, at={"sex": ["F", "M"]})
    assert table.status[:, 0].tolist() == ["", status]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"at": {"Age": 40}}, "at has 'Age', which is not among the columns"),
        ({"at": {0: 40}}, "at has 0, which is not among the columns"),
        ({"by": "gender"}, "by has 'gender', which is not among the columns"),
        ({"by": np.ones(400)}, "by has an array"),
        ({"at": {"sex": ["F", "X"]}}, r"\['X'\] for 'sex'.*\['F', 'M'\]"),
        ({"at": {"age": "40"}}, "Pass finite numbers"),
        ({"at": {"age": np.nan}}, "Pass finite numbers"),
        ({"at": {"age": []}}, "one value for 'age', or a list"),
        ({"at": {"age": [[40, 60]]}}, "one value for 'age', or a list"),
        ({"at": {"age": -1}}, "finite"),
        ({"at": {"kids": 1}}, "no term in 'kids'"),
        ({"at": {"sex": "F"}, "by": "sex"}, "more than once"),
        ({"at": {"sex": ["F", "M"] * 2}, "by": "age"}, "1,600 tables"),
        ({"at": ["age"]}, "must be a dict"),
    ],
)
def test_unknown_columns_and_values_are_refused(options, message):
    X, y = people()
    front = make_column_transformer(
        (FunctionTransformer(np.log), ["age"]), (OneHotEncoder(), ["sex"])
    )
    with pytest.raises((TypeError, ValueError), match=message):
        marginal_effects(behind(front, LeastSquares()).fit(X, y), X, y, **options)
