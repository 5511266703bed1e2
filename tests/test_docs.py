"""Each tutorial and the notebook run, and find what they say."""

import ast
import json
import re
from pathlib import Path

import pytest

import shrinkzoo as sz
from shrinkzoo.analysis.diagnostics import Diagnostics


def run(name):
    text = (Path(__file__).parents[1] / f"docs/tutorial-{name}.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), found := {})
    assert found["fit"].diagnostics.trusted
    return found


def test_the_python_tutorial():
    found = run("python")
    summary = found["fit"].summary()[:4]
    assert list((summary["lower"] < 0) & (summary["upper"] > 0)) == [False, False, True, True]
    assert found["fit"].check()["passed"].all()
    assert list(found["fit"].selection().query("selected").index) == ["dose", "age"]
    assert found["fit"].contrast("dose", 0, 2)["mean"].item() == pytest.approx(6, abs=0.5)
    assert found["comparison"].table["verdict"]["gibbs"] == "reference"
    assert list(found["kept"]) == ["dose", "age", "intercept", "noise"]
    assert 0.82 < found["covered"] < 0.97


def test_the_notebook(tmp_path, monkeypatch):
    notebook = json.loads((Path(__file__).parents[1] / "examples/genes.ipynb").read_bytes())
    monkeypatch.chdir(tmp_path)
    found = {}
    shown = []
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec(compile(ast.Module(statements, []), "cell", "exec"), found)
            shown.append(eval(ast.unparse(last), found))
    pages = [x._repr_html_() for x in shown if isinstance(x, sz.Fit | Diagnostics | sz.Comparison)]
    assert "Fit of cholesterol" in pages[0]
    assert "The computation is trusted" in pages[1]
    assert re.search("Under every prior .* of age, and one of gene., gene. and gene.", pages[2])
    assert max(map(len, pages)) < 3000
    summary = found["fit"].summary()[:3]
    assert ((summary["lower"] <= 0) & (summary["upper"] >= 0)).all()
    assert found["fit"].check()["passed"].all()
    assert list(map(sorted, found["sets"]["columns"])) == [["age"], ["gene1", "gene2", "gene3"]]
    assert found["difference"]["lower"].item() < 2 < found["difference"]["upper"].item()
    assert (tmp_path / "report/report.html").exists()


@pytest.mark.slow
def test_the_trial_tutorial():
    found = run("trial")
    summary, naive = found["fit"].summary(), found["naive"].summary()
    for name, truth in {"arm[drug]": 2, "sd(centre)": 1.5}.items():
        assert summary.loc[name, "lower"] < truth < summary.loc[name, "upper"]
    assert naive.loc["arm[drug]", "sd"] < summary.loc["arm[drug]", "sd"] / 2
    assert found["predicted"]["sd"].is_monotonic_increasing
    assert list(found["kept"][:-3]) == ["baseline0", "baseline1", "arm[drug]"]


@pytest.mark.slow
def test_the_survival_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = run("survival")
    assert found["died"].mean() == pytest.approx(3 / 4, abs=0.05)
    assert list(found["clear"].index) == list(found["kept"])
    assert list(found["kept"]) == ["marker0", "marker1", "marker2", "age"]
    assert found["concordance"] == pytest.approx(0.8, abs=0.03)
    assert found["curves"][12].mean() == pytest.approx(
        (found["months"][200:] > 12).mean(), abs=0.05
    )
