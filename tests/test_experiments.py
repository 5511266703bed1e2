import ast
from pathlib import Path

import pytest

import shrinkzoo as sz
from shrinkzoo import experiments


def test_a_page_has_its_figures_and_the_papers_claims(tmp_path):
    page = experiments.reproduce("Priors", tmp_path / "new", progress=False).read_text("utf-8")
    assert (page.count("<img "), page.count("The paper.")) == (4, 1)
    assert "<td>0.0797</td>" in page  # P(|θ| < 0.1) under a standard normal
    with pytest.raises(sz.InputError, match="polynomial"):
        experiments.reproduce("polynomal", tmp_path, progress=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("name", experiments.NAMES)
def test_every_experiment_sets_its_result_beside_the_papers(name, tmp_path):
    page = experiments.reproduce(name, tmp_path, progress=False).read_text("utf-8")
    assert "<img " in page
    assert "The paper." in page


@pytest.mark.parametrize("name", [*experiments.NAMES, "plots"])
def test_a_script_uses_only_the_public_interface(name):
    script = Path(experiments.__file__).with_name(f"{name}.py").read_text("utf-8")
    nodes = list(ast.walk(ast.parse(script)))
    assert not [x.attr for x in nodes if isinstance(x, ast.Attribute) and x.attr.startswith("_")]
    modules = {x.module for x in nodes if isinstance(x, ast.ImportFrom)}
    own = {x.removeprefix("shrinkzoo.") for x in modules if x.startswith("shrinkzoo.")}
    assert own <= {"inference", "models", "experiments.page", "experiments.plots"}
