import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

import curvelearn as cl
from curvelearn.report.wording import versus

MARKUP = '"></title></svg><script>document.title="ran"</script><img src=x> {{ 7*7 }} & é'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def data(n=80, points=12, seed=0):
    rng = np.random.default_rng(seed)
    X = {"x": cl.Curves(rng.normal(size=(n, 6))), "z": rng.normal(size=n), "kind": rng.choice(["a", "b"], n)}
    signal = np.outer(X["z"] ** 2 + X["x"].values[:, 0], np.linspace(1, 2, points))
    return X, cl.Curves(signal + 0.3 * rng.normal(size=signal.shape), name="flow")


def blend(**settings):
    return cl.CurveRegressor(effort="low", random_state=0, **settings)


def report(tmp_path, X, y, model=None, **settings):
    page = Page(cl.write_report(model or blend().fit(X, y), X, y, tmp_path / "report.html", **settings))
    assert not re.search(r"\b(nan|inf|None)\b", f"{page.text} {page.attributes}")
    return page


def marked_up():
    X, y = data()
    curve = cl.Curves(X["x"].values, time_name=MARKUP)
    X = {MARKUP: curve, "w" * 200: X["z"], "kind": np.where(X["kind"] == "a", MARKUP, "b")}
    return X, cl.Curves(y.values, ids=[f"{MARKUP}{row}" for row in range(len(y))], name=MARKUP, time_name=MARKUP)


def test_it_leads_with_the_held_out_scores_and_counts_the_gaps(tmp_path, monkeypatch):
    X, y = data()
    y.values[:3, :2], X["z"][:5] = np.nan, np.nan
    model = blend().fit(X, y)
    monkeypatch.setattr(cl.CurveRegressor, "fit", None)  # a fresh model needs no second fit
    text = report(tmp_path, X, y, model).text
    lead, validation = text[: text.index("What was read")], model.validation_
    for score in (validation.rmse, validation.mean_curve_rmse, model.members_[0]["rmse"]):
        assert f"{score:.4g}" in lead
    assert f"{1 - validation.rmse / validation.mean_curve_rmse:.0%} below" in lead
    assert "6 points (0.6%) in 3 rows" in text and "5 rows" in text


@pytest.mark.parametrize("time_ordered", [False, True])
def test_a_blend_without_the_linear_model_is_set_beside_it_on_the_same_folds(tmp_path, time_ordered):
    X, y = data()
    linear = blend(models=["linear"], time_ordered=time_ordered).fit(X, y).members_[0]["rmse"]
    text = report(tmp_path, X, y, blend(models=["kernel"], time_ordered=time_ordered).fit(X, y)).text
    assert float(re.search(r"linear model \(([\d.]+)\)", text)[1]) == pytest.approx(linear, rel=1e-3)


def test_a_loaded_model_gets_the_same_scores(tmp_path):
    X, y = data()
    (model := blend().fit(X, y)).save(tmp_path / "a.model")
    text = report(tmp_path, X, y, cl.load(tmp_path / "a.model")).text
    assert f"was {model.validation_.rmse:.4g}." in text


@pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")
@pytest.mark.parametrize("name", ["auto", "linear"])
@pytest.mark.parametrize("n", [1, 30])
def test_new_data(tmp_path, name, n):
    model, (X, y) = (blend() if name == "auto" else cl.make_model(name)).fit(*data()), data(n, seed=1)
    error = np.sqrt(np.mean((model.predict(X).values - y.values) ** 2))
    text = report(tmp_path, X, y, model, unseen=True).text
    assert f"was {error:.4g}." in text and ("has no bands" in text) == (name == "linear")


def test_a_refusal_leaves_the_old_page(tmp_path):
    model, path = blend().fit(*data()), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="unseen=True"):
        cl.write_report(model, *data(seed=1), path)
    with pytest.raises(ValueError, match="does not exist"):
        cl.write_report(model, *data(), tmp_path / "absent" / "report.html")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_each_response_has_a_section(tmp_path):
    X, y = data()
    sparse = cl.Curves.from_long(y.to_long().groupby("id").sample(3, random_state=0))
    responses = {"sparse": sparse.renamed("visits"), "field": y.values.reshape(-1, 3, 4), "bare": y.values}
    text = report(tmp_path, X, responses).text
    assert re.findall(r"Predictions of (\w+)", text) == ["visits", "field", "bare"]
    assert "mean surface" in text and "3 to 3 points" not in text


@pytest.mark.parametrize(
    ("n", "change", "expected"),
    [
        (4, lambda y: y, "too few independent curves"),
        (40, lambda y: 0 * y + 5, "was 0."),
        (40, lambda y: y[:, :1], "1 point,"),
        (40, lambda y: 1e-9 * y, "e-"),
        (40, lambda y: 1e9 + y, "below"),
        (40, lambda y: np.random.default_rng(1).normal(size=y.shape), "little or nothing"),
    ],
)
def test_awkward_responses(tmp_path, n, change, expected):
    X, y = data(n)
    assert expected in report(tmp_path, X, change(y.values)).text


def test_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    page = report(tmp_path, *marked_up())
    assert f"Predicting {MARKUP}" in page.text and f"Which stretch of {MARKUP}" in page.text
    assert not page.tags & {"script", "img", "link", "a"}
    assert not {name for name, _ in page.attributes} & {"src", "href"}
    assert "url(" not in page.text and "@import" not in page.text


@pytest.mark.parametrize(
    ("error", "words"),
    [(0.75, "25% below"), (1.002, "about the same as"), (1.3, "30% above"), (1e-4, "more than 99% below")],
)
def test_comparisons_in_words(error, words):
    assert versus(error, 1.0) == words


FRAMES = """<iframe src="report.html" width=1200></iframe><iframe src="report.html" width=340></iframe>
<script>onload = () => document.body.textContent = JSON.stringify([0, 1].map(number => {
  const page = frames[number].document, all = selector => [...page.querySelectorAll(selector)];
  const boxes = selector => all(selector).map(item => item.getBoundingClientRect());
  return {title: page.title, overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
          charts: boxes(".frame > svg").map(box => box.width), cutOff: boxes("svg text").some(box => box.left < 0),
          tick: Math.min(...boxes("svg text").map(box => box.height)), band: boxes("[id^=FillBetween]")[0].height};
}))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
def test_it_fits_a_desktop_and_a_phone_in_a_browser(tmp_path):
    report(tmp_path, *marked_up())
    (tmp_path / "frames.html").write_text(FRAMES)
    flags = ["headless", "no-first-run", "allow-file-access-from-files", "dump-dom", f"user-data-dir={tmp_path / 'p'}"]
    flags += [f"disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), (tmp_path / "frames.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    for view in json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.S)[1])):
        assert view["title"] == f"Predicting {MARKUP}"
        assert view["overflow"] == 0 and not view["cutOff"]
        assert len(view["charts"]) == 8 and min(view["charts"]) > 200
        assert view["tick"] >= 11 and view["band"] > 5


def test_a_numeric_id_is_not_mistaken_for_a_score(tmp_path):
    rng = np.random.default_rng(100)
    size = rng.normal(size=20)
    values = np.outer(size, np.arange(5)) + rng.normal(0, 0.1, (20, 5))
    values[3] += 5
    X, y = {"size": size}, cl.Curves(values, ids=np.arange(100, 120))
    cl.write_report(cl.make_model("linear").fit(X, y), X, y, tmp_path / "report.html")
    assert "Worst: id 103" in (tmp_path / "report.html").read_text(encoding="utf-8")
