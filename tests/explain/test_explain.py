import numpy as np
import pandas as pd
import pytest

import curvelearn as cl
from curvelearn import explain
from curvelearn.datasets import make_rao_reimherr, make_wu_beaulac_cao, wu_beaulac_cao_truth
from curvelearn.datasets.simulation import matern_curves

HOURS, MINUTES = np.linspace(0, 1, 24) ** 1.3 * 48, np.linspace(10, 70, 15)
SHAPE = np.sin(np.linspace(0, np.pi, 15))


def mixed(seed, n=160):
    """Eight inputs in unlike units. Only the first quarter of `early` and the square of `dose` matter."""
    rng = np.random.default_rng(seed)
    X = {name: cl.Curves(50 + 9 * matern_curves(rng, n, 24, 0.15), HOURS) for name in ("a", "early", "b", "c")}
    X |= {name: rng.normal(100, 20, n) for name in ("p", "dose", "q")} | {"site": rng.choice(list("xyz"), n)}
    signal = np.outer(X["early"].values[:, HOURS < 12].mean(axis=1) / 6, SHAPE) + ((X["dose"][:, None] - 100) / 20) ** 2
    return X, cl.Curves(signal + 0.5 * rng.normal(size=signal.shape), MINUTES, name="flow", time_name="minute")


def rows_of(X, rows):
    return {name: column[rows] for name, column in X.items()}


def blend(**settings):
    return cl.CurveRegressor(**{"effort": "low", "random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed(0)
    return blend().fit(X, y), X, y


def test_importance_finds_the_two_inputs_that_matter_among_eight(fitted):
    table = explain.importance(*fitted)
    assert set(table.index[:2]) == {"early", "dose"}
    assert table["increase"][2:].max() < 0.1 * table["increase"].iloc[1]
    assert (table["increase"] > 4 * table["std_error"])[:2].all()


def test_importance_and_its_standard_error_match_a_closed_form():
    # With y = 2 z + e, shuffling z raises the RMSE from 1 to sqrt(1 + 2 * 2²) = 3.
    def draw(seed):
        z, noise = np.random.default_rng(seed).normal(size=(2, 500, 6))
        return {"z": z[:, 0]}, 2 * z[:, :1] + noise

    model = cl.make_model("linear").fit(*draw(0))
    tables = pd.concat(explain.importance(model, *draw(seed), unseen=True) for seed in range(1, 121))
    assert tables["increase"].mean() == pytest.approx(2, abs=0.08)
    assert 0.8 < tables["std_error"].mean() / tables["increase"].std() < 1.25


def test_only_idle_inputs_are_spared_the_later_shuffles(fitted):
    found = explain.assess(*fitted)
    usual, once, thrice = (found.importance(repeats=repeats) for repeats in (None, 1, 3))
    pd.testing.assert_frame_equal(usual.loc[["early", "dose"]], thrice.loc[["early", "dose"]])
    pd.testing.assert_series_equal(usual.loc["q"], once.loc["q"])
    assert thrice.loc["q", "increase"] != once.loc["q", "increase"]


def test_smaller_batches_on_threads_change_nothing(fitted, monkeypatch):
    model, X, y = fitted

    def explanations():
        return (
            explain.importance(model, X, y),
            explain.what_if(model, X, "early"),
            explain.sensitivity(model, X, "dose"),
        )

    usual = explanations()
    monkeypatch.setattr("curvelearn.explain.probing.BATCH_ROWS", 23)
    monkeypatch.setattr("curvelearn.runtime.cores.QUICK_SECONDS", 0)
    for found, expected in zip(explanations(), usual, strict=True):
        np.testing.assert_allclose(found.values, expected.values, atol=1e-9)


def test_stretch_importance_finds_the_stretch(fitted):
    table = explain.stretch_importance(*fitted, "early", stretches=4)
    assert table[["start", "end"]].iloc[0].tolist() == [0, 12]
    assert table["increase"][0] > 5 * table["increase"][1:].max()


def test_one_stretch_is_the_whole_input(fitted):
    found = explain.assess(*fitted)
    whole = found.importance().loc["early", "increase"]
    assert found.stretch_importance("early", 1)["increase"][0] == pytest.approx(whole)


@pytest.mark.parametrize("terms", ["integral", "historical"])
def test_sensitivity_of_the_linear_model_is_its_coefficient(terms):
    X, y = mixed(1)
    X["early"].values[::7, 3:6] = np.nan
    model = cl.make_model("linear", terms=terms).fit(X, y)
    for name, row in (("early", None), ("early", 5), ("dose", None)):
        found, expected = explain.sensitivity(model, X, name, row=row), model.coefficient(name)
        scale = np.abs(expected.values).max()
        np.testing.assert_allclose(found.values, expected.values, atol=(1e-6 if terms == "integral" else 0.01) * scale)


def test_sensitivity_recovers_the_planted_surface():
    X, y, _ = make_rao_reimherr("linear", 400, input_points=50, response_points=30, random_state=0)
    planted = 15 * np.outer(np.sin(2 * np.pi * X.grid), np.sin(3 * np.pi * y.grid))
    found = explain.sensitivity(blend().fit(X, y), X, "x", components=6).values[0]
    assert np.linalg.norm(found - planted) < 0.1 * np.linalg.norm(planted)


def test_sensitivity_of_one_case_predicts_a_small_change_in_the_users_units():
    X, y, _ = make_rao_reimherr("quadratic", 200, input_points=40, response_points=12, random_state=0)
    X = cl.Curves(5 * X.values, 60 * X.grid)
    model, change = cl.make_model("quadratic").fit(X, y), np.sin(X.grid / 15) / 10
    up, down = (model.predict(cl.Curves(X.values[[3]] + sign * change, X.grid)).values[0] for sign in (1, -1))
    surface = explain.sensitivity(model, X, "x", row=3).values[0]
    expected = np.trapezoid(surface * change[:, None], X.grid, axis=0)
    np.testing.assert_allclose(expected, (up - down) / 2, atol=0.02 * np.abs(expected).max())


def test_sensitivity_on_a_very_fine_grid_is_thinned():
    X, y, _ = make_rao_reimherr("linear", 200, input_points=40, response_points=10, random_state=0)
    fine = np.linspace(0, 1, 2_300)
    X = cl.Curves([np.interp(fine, X.grid, curve) for curve in X.values])
    surface = explain.sensitivity(cl.make_model("linear").fit(X, y), X, "x")
    planted = 15 * np.outer(np.sin(2 * np.pi * surface.grid[0]), np.sin(3 * np.pi * y.grid))
    assert surface.shape == (1, 1_000, 10)
    assert np.linalg.norm(surface.values[0] - planted) < 0.2 * np.linalg.norm(planted)


@pytest.mark.parametrize(("name", "values"), [("dose", [80.0, 130.0]), ("site", ["z", "x"])])
def test_what_if_is_the_mean_prediction_with_the_input_set(fitted, name, values):
    model, X, y = fitted
    curves, own = explain.what_if(model, X, name, values), explain.what_if(model, X, name, values, row=7)
    assert list(curves.ids) == values
    for number, value in enumerate(values):
        predicted = model.predict(X | {name: np.full(len(y), value)}).values
        np.testing.assert_allclose(curves.values[number], predicted.mean(axis=0))
        np.testing.assert_allclose(own.values[number], predicted[7])


def test_what_if_takes_flags_for_a_number():
    on = np.tile([0.0, 1.0], 20)
    model = cl.make_model("linear").fit({"on": on}, np.outer(on, [1, 2, 3]))
    np.testing.assert_allclose(explain.what_if(model, {"on": on > 0}, "on").values, [[0, 0, 0], [1, 2, 3]], atol=1e-2)


def test_what_if_along_a_component_is_the_prediction_for_its_mode():
    X, y, _ = make_rao_reimherr("linear", 100, input_points=30, response_points=10, random_state=0)
    model = cl.make_model("linear").fit(X, y)
    expected = model.predict(explain.mode(X, 1).curves).values
    np.testing.assert_allclose(explain.what_if(model, X, "x", component=1).values, expected, atol=1e-8)


def test_mode_finds_a_planted_direction():
    scores = np.random.default_rng(0).normal(size=(4_000, 2)) * [3, 1]
    t = np.linspace(0, 1, 41)
    found = explain.mode(cl.Curves(scores @ [np.sin(2 * np.pi * t), np.cos(2 * np.pi * t)]))
    assert found.share == pytest.approx(0.9, abs=0.01)
    np.testing.assert_allclose(np.abs(found.curves.values[-1]), np.abs(6 * np.sin(2 * np.pi * t)), atol=0.3)


def test_relation_reconstructs_the_posters_polynomial():
    X, y, _ = make_wu_beaulac_cao("poster", 500, random_state=0)
    truth = wu_beaulac_cao_truth("poster", random_state=0)
    table = explain.relation(cl.make_model("additive").fit(X, y), X, "x4", truth.curves)
    true = truth.coefficients(np.outer(table.index, np.ones(10)))[:, 3]
    assert np.abs(table[3] - true).max() < 0.03 * np.ptp(true)
    assert table[6].std() < 0.01 * np.ptp(true)


def test_scores_agree_with_the_fit_and_with_the_curves_returned(fitted):
    model, _, y = fitted
    found = explain.assess(*fitted)
    errors, band = y.values - found.predicted.values, found.band(0.8)
    assert not found.refitted
    assert found.rmse == model.validation_.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    np.testing.assert_allclose(found.residuals()["mean"], errors.mean(axis=0), atol=1e-12)
    assert found.cases()["row"].iloc[-1] == (errors**2).sum(axis=1).argmax()
    inside = np.mean((band.lower.values <= y.values) & (y.values <= band.upper.values))
    assert found.calibration([0.8]).loc[0.8, "points"] == pytest.approx(inside) == pytest.approx(0.8, abs=0.04)


def test_new_data_are_scored_as_the_model_predicts_them(fitted):
    model, (X, y) = fitted[0], mixed(5, 80)
    y = cl.Curves(3 + y.values[:, :-1], MINUTES[:-1] + 1)
    with pytest.warns(cl.OutsideRangeWarning):
        X["dose"][0] = 400
        found, band = explain.assess(model, X, y, unseen=True), model.predict_band(X, 0.9, at=y)
        errors = y.values - model.predict(X, at=y).values
    assert found.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    inside = np.mean((band.lower.values <= y.values) & (y.values <= band.upper.values))
    assert found.calibration([0.9])["points"].item() == pytest.approx(inside, abs=0.01) and inside < 0.3


@pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")
def test_calibration_counts_what_the_models_own_bounded_band_holds():
    def draw(seed):
        rng, times = np.random.default_rng(seed), np.arange(9.0)
        z = rng.normal(size=150)
        values = np.outer(z, np.cos(times)) + rng.normal(0, 0.5, (150, len(times)))
        return {"z": z}, cl.Curves(np.clip(values, 0, 1.2), times)

    model = blend(response_range=(0, 1)).fit(*draw(0))
    X, y = draw(1)
    table = explain.assess(model, X, y, unseen=True).calibration([0.1, 0.5, 0.9])
    for level, shares in table.iterrows():
        pointwise, whole = (model.predict_band(X, level, simultaneous) for simultaneous in (False, True))
        inside = [(lower.values <= y.values) & (y.values <= upper.values) for lower, upper in (pointwise, whole)]
        assert shares.tolist() == pytest.approx([inside[0].mean(), inside[1].all(axis=1).mean()])


def repeated_subjects():
    """Each subject's rows are near copies, and across subjects the inputs say nothing."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    X = rng.normal(size=(40, 4))[groups] + 0.001 * rng.normal(size=(120, 4))
    return X, rng.normal(size=(40, 8))[groups] + 0.01 * rng.normal(size=(120, 8)), groups


@pytest.mark.parametrize("kind", ["fresh", "loaded", "other"])
def test_a_model_that_memorises_is_never_flattered(kind, tmp_path):
    X, y, groups = repeated_subjects()
    model = (cl.make_model("kernel") if kind == "other" else blend(models=["kernel"])).fit(X, y, groups=groups)
    if kind == "loaded":
        model.save(tmp_path / "a.model")
        model = cl.load(tmp_path / "a.model")
        with pytest.raises(ValueError, match="same groups"):
            explain.importance(model, X, y)
    found = explain.assess(model, X, y, groups)
    assert found.refitted == (kind == "other")
    assert found.rmse > 0.9 * found.mean_curve_rmse


def test_other_data_are_refused_unless_declared_new(fitted):
    model, X, y = fitted
    twice, order = np.r_[: len(y), :9], np.roll(np.arange(len(y)), 1)
    for other in ((rows_of(X, slice(99)), y[:99]), (rows_of(X, twice), y[twice]), (mixed(9)[0], y), (X, mixed(9)[1])):
        with pytest.raises(ValueError, match="not the data that the model was fitted on"):
            explain.assess(model, *other)
    with pytest.raises(ValueError, match="original order"):
        explain.assess(model, X, y[order])
    with pytest.raises(ValueError, match="these are the data"):
        explain.assess(model, X, y, unseen=True)
    assert explain.assess(model, rows_of(X, order), y[order]).refitted


def test_weights_empty_rows_and_time_order_keep_rows_aligned():
    X, y = mixed(2)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    y.values[[3, 150]] = np.nan
    with pytest.warns(UserWarning, match="no observed value"):
        model = blend(time_ordered=True).fit(X, y, sample_weight=weights)
    found = explain.assess(model, X, y, sample_weight=weights)
    assert found.rows.min() > 60 and 150 not in found.rows and weights[found.rows].all()
    squares = np.mean((y.values[found.rows] - found.predicted.values) ** 2, axis=1)
    assert np.sqrt(np.average(squares, weights=weights[found.rows])) == pytest.approx(model.validation_.rmse)


def test_irregular_curves_and_several_responses():
    X, y = mixed(3)
    table = y.to_long().sample(frac=0.35, random_state=0).sort_values("id")
    table["time"] = np.clip(table["time"] + np.random.default_rng(0).uniform(-1, 1, len(table)), 10, 70)
    sparse = cl.Curves.from_long(table)
    X, y = rows_of(X, sparse.ids), {"sparse": sparse, "dense": y[sparse.ids]}
    model = blend().fit(X, y)
    for table in explain.importance(model, X, y).values():
        assert set(table.index[:2]) == {"early", "dose"}
    assert explain.assess(model, X, y)["sparse"].residuals()["count"].sum() == len(sparse.points.rows)
    assert explain.what_if(model, X, "site")["dense"].shape == (3, 15)
    with pytest.raises(ValueError, match="dict of the responses"):
        explain.assess(model, X, y["dense"])


def test_surfaces():
    rng = np.random.default_rng(0)
    z, pattern = rng.normal(size=60), rng.normal(size=(6, 5))
    X = {"z": z, "field": cl.Surfaces(rng.normal(size=(60, 4, 4)))}
    y = cl.Surfaces(z[:, None, None] * pattern + 0.05 * rng.normal(size=(60, 6, 5)))
    model = cl.make_model("linear").fit(X, y)
    np.testing.assert_allclose(explain.sensitivity(model, X, "z").values[0], pattern, atol=0.1)
    assert explain.what_if(model, X, "field").shape == (5, 6, 5)
    found = explain.assess(model, X, y)
    assert found.importance().index[0] == "z"
    with pytest.raises(ValueError, match="more than two axes"):
        explain.sensitivity(model, X, "field")
    with pytest.raises(ValueError, match="no stretches"):
        found.stretch_importance("field")
    with pytest.raises(ValueError, match="are for curves"):
        found.residuals()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: explain.what_if(model, X, "dosage"), "no input 'dosage'"),
        (lambda model, X: explain.what_if(model, X, "site", ["w"]), "no level 'w'"),
        (lambda model, X: explain.what_if(model, X, "dose", row=160), "row must be"),
        (lambda model, X: explain.what_if(model, X, "early", component=99), "component must be"),
        (lambda model, X: explain.sensitivity(model, X, "site"), "is a category"),
        (lambda model, X: explain.relation(model, X, "dose", cl.Curves(np.eye(3))), "outside the domain"),
        (lambda model, X: explain.sensitivity("a.model", X, "dose"), "not a str"),
        (lambda model, X: explain.sensitivity(blend(), X, "dose"), "not fitted"),
    ],
)
def test_bad_requests(fitted, call, message):
    with pytest.raises(ValueError, match=message):
        call(*fitted[:2])
