import numpy as np
import pytest

import curvelearn as cl

pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def problem(n=160):
    rng = np.random.default_rng(0)
    scores, s, t = rng.uniform(-1, 1, (n, 2)), np.linspace(0, 1, 20), np.linspace(0, 1, 9)
    x = cl.Curves(scores @ [np.ones(20), np.cos(np.pi * s)])
    y = {"a": scores[:, :1] ** 2 * (1 + s), "b": 100 * scores[:, :1] ** 2 * t + 30 * scores[:, 1:]}
    return x, y


@pytest.mark.parametrize("name", ["ffbnn", "nnbb"])
def test_responses_share_the_hidden_layers_of_one_network(name, tmp_path):
    x, y = problem()
    train = {key: values[:120].copy() for key, values in y.items()}
    train["b"][::3, 4] = np.nan
    cl.make_model(name, joint=True, folds=2, random_state=0).fit(x[:120], train).save(tmp_path / "m")
    model = cl.load(tmp_path / "m")
    assert all(own.score(x[120:], y[key][120:]) > 0.95 for key, own in model.responses_.items())
    a, b = (
        (own.predictor_.network if name == "nnbb" else own.predictor_).replicas[0] for own in model.responses_.values()
    )
    np.testing.assert_array_equal(a["w1"], b["w1"])
    assert not np.array_equal(a["w2"], b["w2"])


def test_a_family_cannot_be_joint():
    x, y = problem(20)
    with pytest.raises(ValueError, match="gaussian family"):
        cl.make_model("ffbnn", joint=True, family="gamma").fit(x, {"a": y["a"] + 1, "b": y["a"] + 2})
