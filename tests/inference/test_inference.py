import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_linear_book import (
    FisherLDA,
    GeneralizedLinearModel,
    LeastSquares,
    LogLinearRegression,
    NewtonLogit,
    SeparationWarning,
    summary,
)
from tests.support.simulated import PAIRS, simulate

x = np.repeat([0.0, 1.0], 4)[:, None]
y = np.array([0, 0, 0, 1, 0, 1, 1, 1])


def summarise(X, y, weight=None, model=None, **options):
    model = (model or NewtonLogit(C=np.inf)).fit(X, y, weight)
    return summary(model, X, y, sample_weight=weight, **options)


@pytest.mark.parametrize("unit, shift", [(1, 0), (1e-6, 0), (1e9, 0), (1, 1e6)])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_aliased_column_in_any_units(unit, shift, container):
    X = np.hstack([x, 2 * x, 0 * x + 0.1]) * unit + shift
    table = summarise(container(X), y)
    assert table.status.tolist() == ["", "", "aliased", "aliased"]
    assert_allclose(table.coef[1:] * unit, [np.log(9), np.nan, np.nan])
    assert_allclose(table.stderr[1:] * unit, [np.sqrt(8 / 3), np.nan, np.nan])
    assert_allclose(table.coef[0], -np.log(3) - shift * np.log(9))


@pytest.mark.parametrize("options", [{}, {"cov": "robust"}, {"ci": "profile"}])
def test_weights_are_counts(options):
    rows = np.c_[[0, 0, 1, 1]], [0, 1, 0, 1]
    table, expected = (
        summarise(*rows, [3, 1, 1, 3], **options),
        summarise(x, y, **options),
    )
    for name in ("coef", "stderr", "conf_int", "bic"):
        assert_allclose(getattr(table, name), getattr(expected, name), rtol=1e-6)
    with pytest.raises(ValueError, match="Weights are counts"):
        summarise(*rows, np.array([3, 1, 1, 3]) / 8, weights="frequency")


@pytest.mark.parametrize("family, link", PAIRS)
def test_glm_equals_statsmodels(family, link):
    X, y, weight, offset, peer = simulate(family, link)
    model = GeneralizedLinearModel(family=family, link=link).fit(X, y, weight, offset)
    table = summary(model, X, y, sample_weight=weight, offset=offset)
    assert_allclose(table.stderr, peer.bse, rtol=1e-6)
    assert_allclose([table.deviance, table.dispersion], [peer.deviance, peer.scale])
    if family not in ("binomial", "tweedie"):
        scale = 1 if family == "poisson" else peer.deviance / weight.sum()
        expected = peer.family.loglike(y, peer.mu, freq_weights=weight, scale=scale)
        assert_allclose(table.loglik, expected)
    X, y, offset = (values.repeat(weight, axis=0) for values in (X, y, offset))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer = sm.GLM(y, sm.add_constant(X), peer.family, offset)
        expected = peer.fit(cov_type="HC0", tol=1e-13, tol_criterion="params").bse
    robust = summary(model, X, y, offset=offset, cov="robust")
    assert_allclose(robust.stderr, expected, rtol=1e-6)


@pytest.mark.parametrize("cov, cov_type", [("model", "nonrobust"), ("robust", "HC0")])
@pytest.mark.parametrize("n_classes, reference", [(2, None), (2, 1), (4, None), (4, 2)])
def test_logit_equals_statsmodels(cov, cov_type, n_classes, reference):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3)) + np.array([0, 0, 30])
    y = (
        X[:, :2] @ rng.normal(size=(2, n_classes)) + rng.gumbel(size=(500, n_classes))
    ).argmax(1)
    table = summarise(X, y, cov=cov, reference=reference)
    first = np.where(y == (reference or 0), -1, y)
    peer = sm.MNLogit(first, sm.add_constant(X)).fit(disp=False, cov_type=cov_type)
    for ours, theirs in [("coef", "params"), ("stderr", "bse"), ("pvalue", "pvalues")]:
        expected = getattr(peer, theirs).T.squeeze()
        assert_allclose(getattr(table, ours), expected, rtol=1e-6, atol=1e-12)
    assert_allclose(
        [table.loglik, table.aic, table.bic], [peer.llf, peer.aic, peer.bic]
    )
    assert len(table.to_frame()) == 4 * (n_classes - 1)


@pytest.mark.parametrize("ci", ["wald", "profile"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_uses_t(ci, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 2)) + 50, rng.lognormal(size=12)
    design = sm.add_constant(X) if fit_intercept else X
    for kind, target in [(LeastSquares, y), (LogLinearRegression, np.log(y))]:
        table = summarise(
            X, y, model=kind(fit_intercept=fit_intercept), ci=ci, level=0.9
        )
        peer = sm.OLS(target, design).fit()
        assert_allclose(table.pvalue, peer.pvalues)
        assert_allclose(table.conf_int, peer.conf_int(0.1), rtol=1e-6)
    assert_allclose(table.loglik, peer.llf - np.log(y).sum())


def test_profile_limits_are_where_the_likelihood_ratio_says():
    data = sm.datasets.spector.load_pandas()
    X = sm.add_constant(data.exog)
    table = summarise(data.exog, data.endog, ci="profile")
    for name, limits in zip(X, table.conf_int, strict=True):
        for limit in limits:
            held = sm.GLM(
                data.endog,
                X.drop(columns=name),
                sm.families.Binomial(),
                limit * X[name],
            )
            assert_allclose(
                held.fit().deviance - table.deviance, stats.chi2.ppf(0.95, 1), 1e-6
            )
    assert_allclose(
        table.stderr,
        [4.93132462871, 1.26294114526, 0.141554207662, 1.06456430165],
        1e-6,
    )


@pytest.mark.slow
def test_intervals_cover_the_truth():
    rng, truth = np.random.default_rng(0), np.array([-0.5, 1, 0, -0.7])
    covered = []
    for _ in range(400):
        X = rng.normal(size=(300, 3))
        lower, upper = summarise(
            X, rng.random(300) < expit(truth[0] + X @ truth[1:])
        ).conf_int.T
        covered.append((lower < truth) & (truth < upper))
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("name, data", [("esl_4_2", "saheart"), ("esl_4_3", "saheart")])
def test_esl_tables(real, name, data):
    reference, (X, y) = real.references()[name], real.frame(data)
    table = summarise(
        X.assign(famhist=X["famhist"] == "Present")[reference["terms"][1:]], y
    )
    assert table.terms == reference["terms"]
    assert_allclose(table.coef, reference["published"]["coef"], atol=5e-4)
    assert_allclose(table.stderr, reference["published"]["se"], atol=5e-4)
    assert_allclose(table.stderr, reference["recomputed"]["se"], rtol=1e-6)


def test_dobson(real):
    (X, y), published = (
        real.frame("dobson"),
        real.references()["dobson_poisson"]["published"],
    )
    X = pd.get_dummies(X.astype(str), drop_first=True)
    table = summarise(X, y, model=GeneralizedLinearModel(family="poisson"))
    assert_allclose(table.stderr, published["se"], atol=5e-5)
    assert_allclose(
        [table.aic, table.deviance], [published["aic"], published["deviance"]], 1e-5
    )


def test_firth_on_endometrial(real):
    published = real.references()["firth_endometrial"]["published"]
    model = NewtonLogit(C=np.inf, firth=True)
    table = summarise(*real.frame("endometrial"), model=model, ci="profile")
    assert_allclose(
        np.append(model.intercept_, model.coef_), published["coef"], atol=1e-6
    )
    assert_allclose(table.stderr, published["se"], atol=1e-5)
    assert_allclose(table.conf_int, published["profile_ci95"], atol=1e-4)


@pytest.mark.parametrize("name", ["nist_longley", "nist_norris", "nist_noint1"])
def test_nist_standard_errors(real, name):
    certified = real.references()[name]["published"]
    model = LeastSquares(fit_intercept=certified["intercept"])
    assert_allclose(
        summarise(*real.frame(name), model=model).stderr, certified["se"], 1e-9
    )


def test_nist_standard_errors_of_ten_powers(real):
    certified = real.references()["nist_filip"]["published"]
    X, y, _, _ = real.split("nist_filip")
    table = summarise(X ** np.arange(1, 11), y, model=LeastSquares())
    assert_allclose(table.stderr, certified["se"], 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separated_last_category_leaves_the_others_valid(n_classes):
    rng = np.random.default_rng(0)
    level, z = rng.integers(4, size=300), rng.normal(size=300)
    y = np.where(level == 3, 0, rng.integers(n_classes, size=300))
    with pytest.warns(SeparationWarning, match=r"\['x3'\]"):
        table = summarise(np.column_stack([np.eye(4)[level], z]), y, ci="profile")
    rest = level < 3
    reduced = np.column_stack([level == 0, level == 1, z])[rest]
    expected = summarise(reduced, y[rest], ci="profile")
    assert (table.status == ["", "", "", "aliased", "separated", ""]).all()
    assert_allclose(table.stderr[..., [0, 1, 2, 5]], expected.stderr)
    assert_allclose(table.conf_int[..., [0, 1, 2, 5], :], expected.conf_int, atol=1e-6)


def test_complete_separation_leaves_nothing():
    with pytest.warns(SeparationWarning):
        table = summarise(x, x[:, 0])
    assert table.status.tolist() == ["separated"] * 2
    assert np.isnan(table.pvalue).all()


@pytest.mark.parametrize(
    "imputer", ["passthrough", SimpleImputer(strategy="most_frequent")]
)
def test_adult(real, imputer):
    X, y = real.frame("adult")
    encode = make_column_transformer(
        (
            make_pipeline(imputer, OneHotEncoder()),
            make_column_selector(dtype_exclude="number"),
        ),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    with pytest.warns(SeparationWarning, match="Quasi"):
        model = make_pipeline(encode, NewtonLogit(C=np.inf)).fit(X, y)
    frame = summary(model, X, y).to_frame(exponentiate=True)
    design = pd.DataFrame(model[0].transform(X).toarray(), columns=frame.index[1:])
    separated = frame.index[frame["status"] == "separated"]
    assert "workclass_Never-worked" in separated
    assert set(separated) == {
        name for name in design if y[design[name] != 0].nunique() == 1
    }
    valid, rows = frame[frame["status"] == ""], design[separated].sum(axis=1) == 0
    peer = sm.Logit(
        y[rows] == ">50K", sm.add_constant(design.loc[rows, valid.index[1:]])
    )
    peer = peer.fit(disp=False)
    assert_allclose(valid["odds_ratio"], np.exp(peer.params), rtol=1e-6)
    assert_allclose(valid["stderr"], peer.bse, rtol=1e-6)


def test_search_objects_and_escaped_names():
    X = pd.DataFrame({"<b>dose</b>\n": np.tile(x[:, 0], 3)})
    search = GridSearchCV(
        make_pipeline(SimpleImputer(), NewtonLogit()),
        {"newtonlogit__C": [np.inf]},
        cv=3,
    )
    table = summary(search.fit(X, np.tile(y, 3)), X, np.tile(y, 3))
    assert table.terms == ["intercept", "<b>dose</b>\n"]
    assert "<b>" not in table._repr_html_()
    assert "&lt;b&gt;dose" in table._repr_html_()
    assert "<b>dose</b>\\n   2.197" in str(table)


def test_penalised_fit_has_no_p_values():
    table = summarise(x, y, model=NewtonLogit())
    assert np.isnan(table.pvalue).all()
    assert "C=np.inf" in str(table)


@pytest.mark.parametrize(
    "model", [NewtonLogit(), NewtonLogit(C=np.inf), LeastSquares()]
)
def test_other_data_is_refused(model):
    with pytest.raises(ValueError, match="not at its optimum"):
        summary(model.fit(x, y), x[1:], y[1:])


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="FisherLDA"):
        summary(FisherLDA().fit(x, y), x, y)


def test_powers_of_a_year_are_told_apart():
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 300)
    centred = np.vander(year - 2005, 6, increasing=True)
    y = centred @ [0, 0, 0, 1e-3, 1e-4, 1e-5] + rng.normal(size=300)
    table = summarise(np.c_[year, year**2, year**3], y, model=LeastSquares())
    assert_allclose(
        table.statistic[3], sm.OLS(y, centred[:, :4]).fit().tvalues[3], 1e-3
    )
    table = summarise(np.vander(year, 6)[:, :-1], y, model=LeastSquares())
    assert_allclose(table.statistic[1], sm.OLS(y, centred).fit().tvalues[5], 1e-2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model, note",
    [
        (
            GeneralizedLinearModel(family="poisson", link="identity"),
            "edge of their range",
        ),
        (LeastSquares(), "perfect"),
    ],
)
def test_degenerate_fits_get_no_p_values(model, note):
    table = summarise(x, 3 - 3 * x[:, 0], model=model)
    assert np.isnan(table.pvalue).all()
    assert note in str(table)


@pytest.mark.parametrize("link", ["logit", "probit", "log"])
def test_robust_errors_of_shares_are_those_of_their_trials(link):
    model = GeneralizedLinearModel(family="binomial", link=link)
    X, wins = np.c_[[0, 1, 2]], np.array([30, 50, 55])
    trials = {"sample_weight": np.full(3, 100)}
    grouped = summary(
        model.fit(X, wins / 100, **trials), X, wins / 100, cov="robust", **trials
    )
    X, y = X.repeat(100, axis=0), 1 * (np.arange(100) < wins[:, None]).ravel()
    assert_allclose(
        grouped.stderr, summary(model.fit(X, y), X, y, cov="robust").stderr, 1e-6
    )


def test_robust_error_of_two_shares():
    X, y, trials = [[0], [1]], [0.3, 0.5], [100, 100]
    model = GeneralizedLinearModel(family="binomial").fit(X, y, trials)
    table = summary(model, X, y, sample_weight=trials, cov="robust")
    assert_allclose(table.stderr[1], np.sqrt(1 / 30 + 1 / 70 + 1 / 50 + 1 / 50))


def test_robust_errors_of_fractions_without_trials():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 2)), rng.beta(4, 4, 50)
    table = summary(
        GeneralizedLinearModel(family="binomial").fit(X, y), X, y, cov="robust"
    )
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(cov_type="HC0")
    assert_allclose(table.stderr, theirs.bse, 1e-6)


def test_tweedie_of_power_one_is_the_quasi_poisson():
    X, y = np.c_[[0, 0, 0, 1, 1, 1]], [20, 30, 40, 50, 60, 70]
    table = summary(GeneralizedLinearModel(family="tweedie", power=1).fit(X, y), X, y)
    assert_allclose(table.dispersion, 2.5)
    assert_allclose(table.stderr[0], np.sqrt(2.5 / 90))


@pytest.mark.parametrize("seed", range(3))
def test_robust_errors_on_a_start_and_an_end_time(seed):
    rng = np.random.default_rng(seed)
    start, z = np.round(3e7 * rng.random(3000)), rng.normal(size=3000)
    y = 1 * (rng.random(3000) < 1 / (1 + np.exp(-2 * z)))
    X = 1.7e9 + np.column_stack([start, start + 40 + 10 * z])
    tame = sm.add_constant(np.column_stack([start / 1e7, X[:, 1] - X[:, 0]]))
    covariance = sm.Logit(y, tame).fit(disp=0, cov_type="HC0").cov_params()
    back = np.array([[1, -170, 0], [0, 1e-7, -1], [0, 0, 1]])
    table = summary(NewtonLogit(C=np.inf).fit(X, y), X, y, cov="robust")
    assert_allclose(table.stderr**2, np.diag(back @ covariance @ back.T), rtol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_float32_cubic_in_years_is_not_taken_for_other_data(seed):
    """Its cubic term is lost in rounding, and the fit and the table may differ there.

    The table must describe the fit, or else advise centring, which must then help.
    """
    rng = np.random.default_rng(seed)
    year = rng.uniform(2010, 2020, 2000)
    X, u = np.float32(year[:, None] ** [1, 2, 3]), (year - 2015) / 3
    y = u + u**2 - u**3 + rng.normal(size=2000)
    model = LeastSquares().fit(X, y)
    try:
        table = summary(model, X, y)
    except ValueError as error:
        assert "Centre a column" in str(error)
    else:
        residuals = y - model.predict(X)
        assert_allclose(table.deviance, residuals @ residuals, rtol=1e-2)
    centred = np.float32(u[:, None] ** [1, 2, 3])
    peer = sm.OLS(y, sm.add_constant(centred.astype(float))).fit()
    assert_allclose(summarise(centred, y, model=model).stderr, peer.bse, rtol=1e-6)


def test_a_fit_of_lower_rank_on_other_data_is_not_at_its_optimum():
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = LeastSquares().fit(X[:, [0, 0]], X.sum(axis=1))
    with pytest.raises(ValueError, match="not at its optimum"):
        summary(model, X, X.sum(axis=1))
