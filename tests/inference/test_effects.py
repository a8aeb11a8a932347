"""`anova`, `marginal_effects` and `diagnostics`."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
    scale,
)

from sklearn_linear_book import (
    GeneralizedLinearModel,
    LeastSquares,
    LogLinearRegression,
    NewtonLogit,
    SeparationWarning,
)
from sklearn_linear_book.inference import (
    _averages,
    anova,
    diagnostics,
    marginal_effects,
)
from tests.support.imputers import IterativeImputer
from tests.support.simulated import simulate, three_classes


def encoded(model, factors, **options):
    front = make_column_transformer(
        (OneHotEncoder(**options), factors), remainder=StandardScaler()
    )
    return make_pipeline(front, model)


def survey(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.uniform(20, 70, n_rows),
            "region": rng.choice(["north", "south", "west"], n_rows),
            "band": rng.integers(1, 5, n_rows),
        }
    )
    z = (X["age"] - 45) / 20 + (X["region"] == "south") - (X["band"] == 3) / 2
    return X, z, rng


def by_finite_differences(peer, prediction):
    """A function of statsmodels' parameters, and its error by the delta method."""
    theta = np.ravel(peer.params, order="F")
    steps = 1e-4 * np.diag(np.ravel(peer.bse, order="F"))
    slopes = np.array([prediction(theta + h) - prediction(theta - h) for h in steps]).T
    slopes /= 2 * np.diagonal(steps)
    return prediction(theta), np.sqrt(
        np.sum(slopes @ np.asarray(peer.cov_params()) * slopes, -1)
    )


def test_german(real):
    X, y = real.frame("german")
    factors = X.select_dtypes(exclude="number").columns.tolist()
    model = encoded(NewtonLogit(C=np.inf), factors).fit(X, y)
    data = X.assign(y=1 * (y == "good"))
    peer = smf.logit("y ~ " + "+".join(X), data).fit(disp=False)
    table = anova(model, X, y).to_frame()
    assert table.index.tolist() == X.columns.tolist()
    for name in X:
        rest = smf.logit("y ~ " + "+".join(X.columns.drop(name)), data).fit(disp=False)
        assert_allclose(table.loc[name, "statistic"], 2 * (peer.llf - rest.llf), 1e-6)
        assert table.loc[name, "df"] == peer.df_model - rest.df_model
    robust = peer.model.fit(disp=False, cov_type="HC0").wald_test_terms(scalar=True)
    assert_allclose(
        anova(model, X, y, cov="robust").pvalue,
        robust.table.loc[X.columns, "pvalue"].astype(float),
        rtol=1e-6,
    )
    effects, expected = marginal_effects(model, X, y).to_frame(), peer.get_margeff()
    numbers = X.columns.drop(factors)
    assert_allclose(
        effects.loc[numbers].iloc[:, :2],
        expected.summary_frame().loc[numbers].iloc[:, :2],
        rtol=1e-6,
    )


HOLDERS = {
    "pandas": lambda X: X.set_axis(X.index[::-1] % 7),
    "categorical": lambda X: X.astype({"region": "category", "band": "Int64"}),
    "numbered": lambda X: X.set_axis(range(3), axis=1),
    "polars": pl.from_pandas,
    "objects": lambda X: X.to_numpy(),
    "list": lambda X: X.to_numpy().tolist(),
}


@pytest.mark.slow
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "options", [{}, {"drop": "first"}, {"handle_unknown": "ignore"}]
)
def test_factors_behind_a_pipeline(holder, options):
    X, z, rng = survey()
    y, weight = rng.gamma(3, np.exp(z) / 3), rng.integers(1, 5, 400)
    family = sm.families.Gamma(sm.families.links.Log())

    def fit(terms):
        return smf.glm(
            f"y ~ {terms}", X.assign(y=y), family=family, var_weights=weight
        ).fit(tol=1e-13)

    held, peer = HOLDERS[holder](X), fit("age + region + C(band)")
    model = encoded(GeneralizedLinearModel(family="gamma"), [1, 2], **options)
    model.fit(held, y, generalizedlinearmodel__sample_weight=weight)
    arguments = {"sample_weight": weight, "weights": "precision"}
    table = anova(model, held, y, **arguments)
    rests = map(fit, ["region + C(band)", "age + C(band)", "age + region"])
    rises = np.array([rest.deviance for rest in rests]) - peer.deviance
    assert table.df.tolist() == [1, 2, 3]
    assert_allclose(table.statistic, rises / [1, 2, 3] / peer.scale, rtol=1e-5)

    def effects(theta):
        def mean(**changes):
            design = pd.get_dummies(X.assign(**changes).astype(kinds), drop_first=True)
            eta = (
                theta[0]
                + design.iloc[:, [1, 2, 3, 4, 5, 0]].to_numpy(float) @ theta[1:]
            )
            return np.average(np.exp(eta), weights=weight)

        regions = [mean(region=r) - mean(region="north") for r in ("south", "west")]
        bands = [mean(band=b) - mean(band=1) for b in (2, 3, 4)]
        return np.array([theta[-1] * mean(), *regions, *bands])

    kinds = {n: pd.CategoricalDtype(sorted(set(X[n]))) for n in ("region", "band")}
    table = marginal_effects(model, held, y, **arguments)
    assert [term.partition("_")[2] for term in table.terms] == [
        "",
        "south",
        "west",
        *"234",
    ]
    assert_allclose(
        [table.effect, table.stderr], by_finite_differences(peer, effects), 1e-5
    )


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, np.float32])
def test_many_classes(container):
    X, y = three_classes()
    X = np.float32(X).astype(float)
    search = GridSearchCV(NewtonLogit(), {"C": [np.inf]}).fit(container(X), y)
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False)
    table, expected = marginal_effects(search, container(X), y), peer.get_margeff()
    assert_allclose(table.effect, expected.margeff.T, rtol=1e-5)
    assert_allclose(table.stderr, expected.margeff_se.T, rtol=1e-5)
    assert table.to_frame().index.names == ["class", "term"]
    rest = sm.MNLogit(y, sm.add_constant(X[:, 0])).fit(disp=False)
    tests = anova(search, container(X), y)
    assert_allclose(tests.statistic[1], 2 * (peer.llf - rest.llf), rtol=1e-6)
    robust = peer.model.fit(disp=False, cov_type="HC0").wald_test(
        np.eye(6)[[2, 5]], scalar=True
    )
    assert_allclose(anova(search, X, y, cov="robust").pvalue[1], robust.pvalue, 1e-6)
    rows = diagnostics(search, container(X), y)
    assert_allclose(
        [rows.leverage.sum(), rows.deviance @ rows.deviance], [6, -2 * peer.llf]
    )
    theta, others = peer.params.ravel("F"), sm.MNLogit(y[1:], sm.add_constant(X[1:]))
    step = np.linalg.solve(others.hessian(theta), others.score(theta))
    assert_allclose(
        rows.cooks_distance[0], -step @ peer.model.hessian(theta) @ step / 6, 1e-5
    )


def test_interactions_and_logs():
    X, z, rng = survey()
    X, y = X[["age", "region"]], z + rng.normal(size=400)
    front = make_column_transformer(
        (FunctionTransformer(np.log), ["age"]),
        (OneHotEncoder(drop="first"), ["region"]),
    )
    model = make_pipeline(front, PolynomialFeatures(2), LeastSquares()).fit(X, y)
    data = X.assign(y=y, t=np.log(X["age"]))
    peer = smf.ols("y ~ t * region + I(t**2)", data).fit()
    table = anova(model, X, y)
    for k, terms in enumerate(["region", "t + I(t**2)"]):
        expected = peer.compare_f_test(smf.ols(f"y ~ {terms}", data).fit())
        assert_allclose(
            [table.statistic[k], table.pvalue[k], table.df[k]], expected, 1e-6
        )
    assert "share terms" in str(table)

    def mean(**changes):
        return model.predict(X.assign(**changes)).mean()

    slope = (mean(age=X["age"] + 1e-3) - mean(age=X["age"] - 1e-3)) / 2e-3
    regions = [mean(region=r) - mean(region="north") for r in ("south", "west")]
    assert_allclose(marginal_effects(model, X, y).effect, [slope, *regions], rtol=1e-6)


def test_bins_gaps_and_unused_columns():
    X, z, rng = survey()
    X = X.assign(
        region=X["region"].where(X.index % 5 > 0), income=rng.lognormal(size=400)
    )
    X.loc[::4, "income"], y = np.nan, np.exp(z + rng.normal(size=400))
    front = make_column_transformer(
        (KBinsDiscretizer(3, strategy="uniform"), ["age"]),
        (OneHotEncoder(), ["region"]),
        (SimpleImputer(), ["income"]),
    )
    model = make_pipeline(front, LogLinearRegression(estimate="mean")).fit(X, y)
    assert anova(model, X, y).df.tolist() == [2, 3, 1]
    table = marginal_effects(model, X, y)
    assert table.terms[2:] == ["region_south", "region_west", "region_nan", "income"]
    young, *older = (model.predict(X.assign(age=age)).mean() for age in (25, 45, 65))
    assert_allclose(table.effect[:2], np.array(older) - young)
    assert_allclose(
        table.effect[-1],
        model[-1].coef_[-1] * model.predict(X.dropna(subset="income")).mean(),
    )


@pytest.mark.parametrize("cov", ["model", "robust"])
def test_aliased_and_separated_columns(cov):
    X, z, rng = survey()
    X = X.assign(months=12 * X["age"], region=X["region"].mask(X.index < 9, "z"))
    y = (z + rng.logistic(size=400) > 0) & (X["region"] != "z")
    with pytest.warns(SeparationWarning):
        model = encoded(NewtonLogit(C=np.inf), ["region"]).fit(X, y)
    table, data = anova(model, X, y, cov=cov), X.assign(y=1 * y)
    assert table.status.tolist() == ["aliased", "", "", "aliased"]
    peer = smf.logit("y ~ age + region + band", data[9:]).fit(
        disp=False, cov_type="HC0"
    )
    rest = smf.logit("y ~ age + band", data).fit(disp=False)
    wald = peer.wald_test_terms(scalar=True).table.loc["region", "statistic"]
    expected = (wald, 2) if cov == "robust" else (2 * (peer.llf - rest.llf), 3)
    assert_allclose([table.statistic[1], table.df[1]], expected, rtol=1e-6)
    effects = marginal_effects(model, X, y, cov=cov)
    assert effects.status.tolist() == ["", "", "", "separated", "", "aliased"]
    assert np.isnan(effects.pvalue).tolist() == (effects.status != "").tolist()


def test_firth_anova_is_the_penalised_likelihood_ratio(real):
    X, y = real.frame("endometrial")
    table = anova(NewtonLogit(C=np.inf, firth=True).fit(X, y), X, y)
    design = sm.add_constant(X.to_numpy(float))

    def least(columns):
        def loss(beta):
            z = design[:, columns] @ beta
            h = 1 / (2 + 2 * np.cosh(z))
            return (
                np.sum(np.logaddexp(0, z) - y * z)
                - np.linalg.slogdet(design.T * h @ design)[1] / 2
            )

        return minimize(loss, np.zeros(len(columns))).fun

    rises = [least(np.delete(range(4), j)) - least(range(4)) for j in (1, 2, 3)]
    assert_allclose(table.statistic, 2 * np.array(rises), rtol=1e-5)


@pytest.mark.parametrize(
    "family, link", [("gamma", "log"), ("poisson", "log"), ("binomial", "probit")]
)
def test_diagnostics_equal_statsmodels(family, link):
    X, y, weight, offset, copies = simulate(family, link)
    peer = sm.GLM(y, sm.add_constant(X), copies.family, offset, var_weights=weight)
    peer = peer.fit(tol=1e-13, tol_criterion="params")
    influence = peer.get_influence(observed=False)
    wide = pd.DataFrame(np.c_[X, offset], index=np.arange(400) + 1000)
    wide.loc[7], y, weight = 0.0, np.append(y, y[0]), np.append(weight, 0)
    model = GeneralizedLinearModel(family=family, link=link, offset_column=3)
    table = diagnostics(
        model.fit(wide, y, weight), wide, y, sample_weight=weight, weights="precision"
    )
    frame = table.to_frame()
    expected = [
        peer.resid_pearson,
        peer.resid_deviance,
        influence.hat_matrix_diag,
        influence.cooks_distance[0],
    ]
    assert_allclose(frame.drop(7).T, expected, rtol=1e-4, atol=1e-6)
    assert frame.loc[7].isna().all()
    assert str(table).splitlines()[4].startswith(str(frame["cooks_distance"].idxmax()))


def test_frequency_weights_give_the_figures_of_one_copy():
    (X, y), weight = three_classes(), 1 + np.arange(300) % 3
    rows, model = np.arange(300).repeat(weight), LeastSquares()
    for function in (anova, marginal_effects, diagnostics):
        frame = function(model.fit(X, y, weight), X, y, sample_weight=weight).to_frame()
        expected = function(model.fit(X[rows], y[rows]), X[rows], y[rows]).to_frame()
        frame = frame.iloc[rows] if function is diagnostics else frame
        assert_allclose(
            *(each.select_dtypes("number") for each in (frame, expected)), 1e-6
        )


def test_penalised_fits_get_effects_and_residuals_but_no_errors():
    X, y = three_classes()
    X = pd.DataFrame(X, columns=["<i>a</i>", "b"])
    model = LeastSquares(alpha=5).fit(X, y)
    tables = [
        function(model, X, y) for function in (anova, marginal_effects, diagnostics)
    ]
    assert_allclose(tables[1].effect, model.coef_)
    assert_allclose(tables[2].pearson, y - model.predict(X))
    assert np.isnan([*tables[0].pvalue, *tables[1].pvalue, *tables[2].leverage]).all()
    for table in tables:
        assert "alpha=0" in str(table)
        assert "<i>" not in table._repr_html_()
    with pytest.raises(ValueError, match="no profile"):
        marginal_effects(model, X, y, ci="profile")


@pytest.mark.parametrize(
    "front",
    [SimpleImputer(missing_values=0), make_union(FunctionTransformer(), Binarizer())],
    ids=["sentinel", "flag"],
)
def test_a_jump_is_no_slope(front):
    X, z, rng = survey()
    X, y = np.c_[X["age"] * (X["band"] > 1)], z + rng.normal(size=400)
    model = make_pipeline(front, LeastSquares()).fit(X, y)
    table = marginal_effects(model, X, y)
    assert_allclose(table.effect, model[-1].coef_[0])
    assert f"over {np.count_nonzero(X)} rows" in str(table)


def test_slope_of_a_logarithm_over_ten_powers_of_ten():
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(sigma=4, size=(500, 1)), rng.normal(size=500)
    model = make_pipeline(FunctionTransformer(np.log), LeastSquares()).fit(X, y)
    expected = model[-1].coef_ * np.mean(1 / X)
    assert_allclose(marginal_effects(model, X, y).effect, expected, rtol=5e-3)


@pytest.mark.parametrize("unit", [0.01, 1e3, 1e6])
def test_slope_of_the_logarithm_of_an_amount_with_zeros(unit):
    rng = np.random.default_rng(0)
    X = unit * rng.lognormal(size=(500, 1)) * (rng.random((500, 1)) < 0.8)
    front = make_pipeline(FunctionTransformer(np.log1p), StandardScaler())
    y = rng.normal(size=500)
    model = make_pipeline(front, LeastSquares()).fit(X, y)
    expected = model[-1].coef_ / front[1].scale_ * np.mean(1 / (1 + X))
    assert_allclose(marginal_effects(model, X, y).effect, expected, rtol=1e-3)


def test_an_effect_that_needs_an_empty_cell_has_no_estimate():
    X, z, _ = survey()
    rows = (X["region"] != "west") | (X["band"] != 4)
    X, y = X.assign(notes=[[1]] * 400)[rows], z[rows]
    cells = make_pipeline(OneHotEncoder(), PolynomialFeatures(interaction_only=True))
    front = make_column_transformer((cells, ["region", "band"]))
    table = marginal_effects(make_pipeline(front, LeastSquares()).fit(X, y), X, y)
    assert table.status.tolist() == ["", "aliased", "", "", "aliased"]


def one_real_column(n_rows=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3)) + 5
    return X, X[:, 0] + rng.normal(size=n_rows)


@pytest.mark.parametrize("hold", [np.array, pd.DataFrame])
@pytest.mark.parametrize(
    "imputer",
    [KNNImputer(), KNNImputer(add_indicator=True), IterativeImputer()],
    ids=repr,
)
def test_filling_gaps_from_a_column_gives_it_no_other_terms(imputer, hold):
    X, y = one_real_column()
    X[::15, 0] = X[::11, 1] = np.nan
    model = make_pipeline(imputer, LeastSquares()).fit(hold(X), y)
    design = sm.add_constant(imputer.transform(X))
    peer, table = sm.OLS(y, design).fit(), anova(model, hold(X), y)
    for j in range(3):
        has_flag = imputer.add_indicator and j < 2
        test = peer.f_test(np.eye(design.shape[1])[[1 + j, 4 + j][: 1 + has_flag]])
        assert_allclose(table.pvalue[j], test.pvalue, rtol=1e-5)


@pytest.mark.parametrize(
    "front",
    [
        PCA(),
        PCA(2),
        Normalizer(),
        make_pipeline(SimpleImputer(), PCA(2), PolynomialFeatures()),
        FunctionTransformer(lambda X: X[:, :1] * X[:, 1:]),
    ],
    ids=["rotation", "components", "norm", "nested", "products"],
)
def test_columns_that_cannot_be_dropped_alone_are_refused(front):
    X, y = one_real_column()
    with pytest.raises(ValueError, match="none can be dropped alone"):
        anova(make_pipeline(front, LeastSquares()).fit(X, y), X, y)


def test_a_column_beside_mixed_ones_is_tested():
    X, y = one_real_column()
    front = make_column_transformer((PCA(), [0, 1]), remainder="passthrough")
    table = anova(make_pipeline(front, LeastSquares()).fit(X, y), X, y)
    assert table.status.tolist() == ["mixed", "mixed", ""]
    expected = sm.OLS(y, sm.add_constant(X)).fit().pvalues[3]
    assert_allclose(table.pvalue, [np.nan, np.nan, expected])
    assert "Mixed by a step" in str(table)


def test_the_interaction_of_a_gap_is_dropped_with_its_partner():
    X, z, rng = survey()
    X = X[["age"]].assign(region=X["region"].where(X.index % 5 > 0))
    y = z + rng.normal(size=400)
    front = make_column_transformer(
        (OneHotEncoder(), ["region"]), remainder="passthrough"
    )
    products = PolynomialFeatures(interaction_only=True)
    table = anova(make_pipeline(front, products, LeastSquares()).fit(X, y), X, y)
    data = X.fillna("gap").assign(y=y)
    full, rest = (smf.ols(f"y ~ {t}", data).fit() for t in ("age * region", "region"))
    assert_allclose(
        [table.statistic[0], table.pvalue[0], table.df[0]], full.compare_f_test(rest)
    )


@pytest.mark.parametrize(
    "function",
    [
        scale,
        lambda X: X - X.min(),
        lambda X: X / X.max(),
        lambda X: X.rank(),
        lambda X: X.diff().fillna(0),
        lambda X: X.clip(upper=X.quantile(0.9), axis=1),
    ],
    ids=["scale", "min", "max", "rank", "diff", "winsorize"],
)
def test_a_step_that_reads_other_rows_has_no_effects(function):
    X, y = one_real_column()
    X = pd.DataFrame(X.round())
    model = make_pipeline(FunctionTransformer(function), LeastSquares()).fit(X, y)
    with pytest.raises(ValueError, match="depends on the other rows"):
        marginal_effects(model, X, y)


@pytest.mark.parametrize("output", ["uniform", "normal"])
@pytest.mark.parametrize(
    "decimals, n_quantiles", [(0, 10), (0, 100), (1, 600), (9, 100), (9, 600)]
)
def test_the_slope_behind_quantiles_is_that_of_the_prediction(
    decimals, n_quantiles, output
):
    rng = np.random.default_rng(0)
    X = rng.normal(45, 12, (600, 1)).round(decimals)
    front = QuantileTransformer(n_quantiles=n_quantiles, output_distribution=output)
    y = 0.1 * X[:, 0] + rng.normal(size=600)
    model = make_pipeline(front, LeastSquares()).fit(X, y)
    per_year = np.mean(model.predict(X + 1) - model.predict(X - 1)) / 2
    assert_allclose(marginal_effects(model, X, y).effect, [per_year], rtol=0.15)


def test_ties_among_an_imputers_neighbours_add_no_slope():
    X, y = one_real_column()
    X = X.round(1)
    X[::10, 0] = np.nan
    model = make_pipeline(KNNImputer(), LeastSquares()).fit(X, y)
    assert_allclose(marginal_effects(model, X, y).effect, model[-1].coef_, rtol=1e-5)


def test_the_steep_ends_of_normal_scores_do_not_swamp_the_slope():
    rng = np.random.default_rng(0)
    X = 1.0 * rng.integers(20, 60, (800, 1))
    front = QuantileTransformer(n_quantiles=20, output_distribution="normal")
    y = 0.1 * X[:, 0] + rng.normal(size=800)
    model = make_pipeline(front, LeastSquares()).fit(X, y)
    table = marginal_effects(model, X, y)
    per_year = np.mean(model.predict(X + 1) - model.predict(X - 1)) / 2
    assert_allclose(table.effect, [per_year], rtol=0.35)
    assert "not smooth in 'x0'" in str(table)


@pytest.mark.parametrize("degree, n_knots", [(3, 5), (3, 30), (1, 12)])
def test_a_spline_keeps_its_derivative(degree, n_knots):
    X, y = one_real_column()
    X, front = X[:, :1], SplineTransformer(n_knots, degree, extrapolation="continue")
    model = make_pipeline(front, LeastSquares(alpha=0.01)).fit(X, y)
    slope = np.mean(model.predict(X + 1e-7) - model.predict(X - 1e-7)) / 2e-7
    assert_allclose(marginal_effects(model, X, y).effect, [slope], rtol=1e-4)


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array])
def test_batches_of_rows_give_the_effects_of_all(hold, monkeypatch):
    X, y = three_classes()
    X = hold(np.c_[X[:, 0], np.arange(300) % 3])
    front = make_column_transformer(
        (
            make_pipeline(
                FunctionTransformer(sparse.csr_array), Binarizer(threshold=0.5)
            ),
            [1],
        ),
        remainder="passthrough",
        sparse_threshold=1.0 * sparse.issparse(X),
    )
    products = PolynomialFeatures(interaction_only=True)
    model = make_pipeline(front, products, NewtonLogit(C=np.inf)).fit(X, y)
    whole = marginal_effects(model, X, y)
    monkeypatch.setattr(_averages, "_BATCH_ENTRIES", 9 * 23)
    batched = marginal_effects(model, X, y)
    assert_allclose(batched.effect, whole.effect, atol=1e-12)
    assert_allclose(batched.stderr, whole.stderr, atol=1e-12)


def test_effects_hold_no_number_for_each_row_and_pair_of_classes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10_000, 1)), rng.integers(30, size=10_000)
    model = NewtonLogit(C=np.inf).fit(X, y)
    tracemalloc.start()
    marginal_effects(model, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 30 * 30 * 8
