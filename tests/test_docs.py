import re
from pathlib import Path


def test_the_python_tutorial_runs_and_finds_what_it_says():
    text = (Path(__file__).parents[1] / "docs/tutorial-python.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), found := {})
    summary = found["fit"].summary()[:4]
    assert list((summary["lower"] < 0) & (summary["upper"] > 0)) == [False, False, True, True]
    assert found["fit"].diagnostics.trusted
    assert found["comparison"].table["verdict"]["gibbs"] == "reference"
    assert list(found["kept"]) == ["dose", "age", "intercept", "noise"]
    assert 0.82 < found["covered"] < 0.97
