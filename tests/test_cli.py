import io
import json
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import shrinkzoo as sz
from shrinkzoo.analysis.report.gallery import Picture
from shrinkzoo.cli import main
from shrinkzoo.workflow.job import Job
from tests.marks import slow
from tests.problems import bag_problem
from tests.studies import study


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, regression):
    """Runs a command line in a folder that holds data.csv; gives the status and both streams."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shrinkzoo.runtime.progress.FIRST_LINE", 10**6)  # however slow the machine
    regression[0].assign(y=regression[1]).to_csv("data.csv", index=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["shrinkzoo", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.mark.brief
def test_a_fit_of_images_prints_only_the_most_relevant_pixels(run, caplog):
    pixels = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 16))).add_prefix("pixel")
    pixels.assign(y=pixels["pixel5"]).to_csv("images.csv", index=False)
    model = "--model 'cnn(shape=[4, 4], channels=[2], kernel=3, hidden=[])'"
    _, table, _ = run(f"fit images.csv --target y {model} --method 'vadam(steps=50)' --out fit.nc")
    assert "the 10 most relevant pixels" in caplog.text
    shown = [line.split()[0] for line in table.splitlines()[1:]]
    assert shown == list(sz.load("fit.nc").summary()["relevance"].nlargest(10).index)
    assert run("summary fit.nc")[1].count("pixel") == 16


def test_fit_then_summary_then_predict(run, regression, gibbs_fit, caplog):
    status, table, _ = run("fit data.csv --target y --prior horseshoe --out new/fit.nc")
    assert status == 0
    assert "0 divergences" in caplog.text
    assert run("summary new/fit.nc")[1] == table

    summary = pd.read_csv(io.StringIO(run("summary new/fit.nc --format csv")[1]), index_col=0)
    pd.testing.assert_frame_equal(summary, gibbs_fit.summary())
    records = json.loads(run("summary new/fit.nc --format json")[1])
    assert records[0] == {"coefficient": "dose", **gibbs_fit.summary().loc["dose"]}

    predicted = pd.read_csv(io.StringIO(run("predict new/fit.nc data.csv")[1]))
    pd.testing.assert_frame_equal(predicted, gibbs_fit.predict(regression[0]))
    assert run("predict new/fit.nc data.csv --out p.csv")[:2] == (0, "")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), predicted)


def test_select_effects_and_check_give_the_tables(run, gibbs_fit):
    gibbs_fit.save("fit.nc")

    def table(line, **options):
        status, text, _ = run(f"{line} --format csv")
        assert status == 0
        return pd.read_csv(io.StringIO(text), **options)

    found = table("select fit.nc --plot s.svg", index_col=0, dtype={"set": "Int64"})
    pd.testing.assert_frame_equal(found, gibbs_fit.selection())
    assert "Set 2 (probability 1.000): age" in run("select fit.nc")[1]
    assert json.loads(run("select fit.nc --format json")[1])[3]["set"] is None
    assert json.loads(run("select fit.nc --sets --format json")[1])[0]["columns"] == ["dose"]
    found = table("effects fit.nc dose --value -1 --value 2 --plot e.pdf")
    pd.testing.assert_frame_equal(found, gibbs_fit.effects("dose", [-1, 2]))
    found = table("effects fit.nc dose --contrast -1 2")
    pd.testing.assert_frame_equal(found, gibbs_fit.contrast("dose", -1, 2))
    pd.testing.assert_frame_equal(table("check fit.nc", index_col=0), gibbs_fit.check())
    found = table("summary fit.nc --detail --per-sd", index_col=0)
    pd.testing.assert_frame_equal(found, gibbs_fit.summary(detail=True, per_sd=True))
    assert Path("s.svg").exists()
    assert Path("e.pdf").exists()
    status, text, error = run("effects fit.nc does")
    assert (status, text) == (2, "")
    assert "Did you mean 'dose'" in error


def test_compare_writes_a_report_and_its_fits(run, tmp_path):
    status, text, _ = run(
        "compare data.csv --target y --prior horseshoe --method nuts --method vadam --out a"
    )
    assert status == 0
    assert "dose and age matter" in text
    table = pd.read_csv("a/comparison.csv", index_col=0)
    assert table["reference"].to_dict() == dict.fromkeys(table.index, "horseshoe/nuts")
    assert sz.load("a/fits/horseshoe-vadam.nc").method.startswith("vadam")

    assert run("report a/fits/horseshoe-nuts.nc a/fits/horseshoe-vadam.nc --out b")[0] == 0
    again = pd.read_csv("b/comparison.csv", index_col=0)
    assert list(again["reason"]) == list(table["reason"])
    np.testing.assert_array_equal(again["elpd"], table["elpd"])
    assert "horseshoe-vadam" in (tmp_path / "b/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_an_offset_is_found_again_by_its_name(run, regression, gibbs_fit):
    shift = np.arange(120.0)
    regression[0].assign(y=regression[1] + shift, base=shift).to_csv("shifted.csv", index=False)
    assert run("fit shifted.csv --target y --offset base --prior horseshoe --out fit.nc")[0] == 0
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc shifted.csv")[1]))["mean"]
    np.testing.assert_allclose(
        predicted - shift, gibbs_fit.predict(regression[0])["mean"], atol=0.05
    )
    assert "no column 'base'" in run("predict fit.nc data.csv")[2]
    assert run("report fit.nc --folds 2 --test shifted.csv --target y --out r")[0] == 0
    assert pd.read_csv("r/comparison.csv").loc[0, "validation"] == "2-fold"


@pytest.mark.slow
def test_bags_go_from_fit_through_pruning_to_export(run, tmp_path):
    X, y, bags = bag_problem(empty=6)
    X.assign(molecule=bags, y=y).to_csv("bags.csv", index=False)
    options = "--bag molecule --method vadam(steps=1500) --likelihood-weight 4"
    status, text, _ = run(f"fit bags.csv --target y {options} --out fit.nc")
    assert (status, text.split()[0]) == (0, "relevance")
    kept = run("prune fit.nc --keep 25 --out small.nc")[1]
    assert kept.startswith(f"Kept {sz.load('small.nc').num_parameters} of 281")
    predicted = pd.read_csv(io.StringIO(run("predict small.nc bags.csv")[1]), index_col="bag")
    assert list(predicted.idxmax(axis=1)) == list(y.groupby(bags, sort=False).first())
    assert run("export small.nc --out model.onnx")[0] == 0
    assert (tmp_path / "model.onnx").stat().st_size > 0
    assert run("prune small.nc --out small.nc")[0] == 2


def test_an_untidy_file_gives_the_same_fit_and_names_match_in_any_case(run, regression, gibbs_fit):
    frame = regression[0].assign(Y=regression[1], note="same")
    text = frame.to_csv(sep=";", decimal=",")
    Path("data.txt").write_text(f"Trial 7\n\n{text}", encoding="utf-16")
    assert run("fit data.txt --target y --drop NOTE --prior horseshoe --out fit.nc")[0] == 0
    pd.testing.assert_frame_equal(sz.load("fit.nc").summary(), gibbs_fit.summary())
    frame.rename(columns=str.upper).to_excel("new.xlsx")
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc new.xlsx")[1]))
    pd.testing.assert_frame_equal(predicted, gibbs_fit.predict(regression[0]))


def test_the_tutorial_runs_as_written(run, caplog):
    text = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
    for line in re.findall("^shrinkzoo (.*)", text, re.MULTILINE):
        assert run(line)[0] == 0, line
    assert "Dropped the rows with a missing outcome: 2 of 344." in caplog.text
    predicted, masses = pd.read_csv("predictions.csv"), sz.read_table("penguins")["body_mass_g"]
    assert 0.85 < masses.between(predicted["lower"], predicted["upper"]).mean() < 0.95
    assert "sex[male]" in Path("report/report.html").read_text(encoding="utf-8")


def test_a_stray_word_is_found_by_its_row_in_the_file(run):
    Path("slip.csv").write_text("Title\nage,b,y\n1,2,3\n4,5,6\nold,8,9\n1,2,5\n")
    assert "'age' holds text, such as 'old' in row 5" in run("fit slip.csv --target y --out f")[2]


def test_compare_outlives_a_failure_and_reuses_what_is_unchanged(run, monkeypatch, caplog):
    methods = "--method gibbs --method exact --method vadam"
    line, real, ran = (
        f"compare data.csv --target y --prior horseshoe {methods} --out a",
        Job.run,
        [],
    )

    def flaky(job, progress):
        ran.append(job.method.name)
        if job.method.name == "vadam":
            raise RuntimeError("out of luck")
        return real(job, progress)

    monkeypatch.setattr(Job, "run", flaky)
    monkeypatch.setattr(
        "shrinkzoo.analysis.report.gallery._picture", lambda x, *_: Picture(x, None)
    )
    assert run(line)[0] == 0
    table = pd.read_csv("a/comparison.csv", index_col=0)
    assert list(table["verdict"]) == ["reference", "failed", "failed"]
    assert "out of luck" in Path("a/report.html").read_text(encoding="utf-8")
    assert run(line)[0] == 0
    assert sorted(ran) == ["gibbs", "vadam", "vadam"]
    assert "reused from" in caplog.text

    monkeypatch.setattr(Job, "run", lambda *_: 1 / 0)  # so any change leaves no fit
    assert run(f"{line} --seed 1")[0] == run(f"{line} --unshrunk age")[0] == 2
    pd.read_csv("data.csv").round(5).to_csv("data.csv", index=False)
    assert run(line)[0] == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_call_that_never_returns_to_python_and_keeps_the_old_file(tmp_path):
    program = """
import hashlib, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
from shrinkzoo.cli.interrupt import promptly_interruptible
from shrinkzoo.runtime.files import replacing
with promptly_interruptible(), replacing(sys.argv[1]) as temporary:
    temporary.write_text("half")
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2 * 10**9)
"""
    (path := tmp_path / "fit.nc").write_text("old")
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv --target dos --out f.nc", "Did you mean 'dose'"),
        ("fit data.csv --target y --drop id --out f.nc", "no column 'id'"),
        ("fit absent.csv --target y --out f.nc", "no file 'absent.csv'"),
        ("fit data.csv --target y --out data.csv", "would overwrite"),
        ("fit data.csv --target y --out .", "is a folder"),
        ("fit data.csv --target y --device tpu:7 --out f.nc", "no device"),
        ("compare data.csv --target y --method nuts --method sv --out r", "Did you mean 'svi'"),
        ("compare data.csv --target y --out data.csv", "not a writable folder"),
        ("compare data.csv --target y --test iris --out r", "X lacks 'dose'"),
        ("compare data.csv --target y --folds 1 --out r", "folds must be"),
        ("fit data.csv --target y --out /proc/fit.nc", "not a writable folder"),
        ("fit data.csv --target y --formula dose+(1|age) --out f.nc", "group for every row"),
        ("fit data.csv --target y --decimal x --out f.nc", "decimal must be"),
        ("summary data.csv", "not a fit"),
        ("report absent.nc --out r", "no file"),
    ],
)
def test_bad_input_exits_2_before_fitting(run, line, message, monkeypatch):
    monkeypatch.delattr(Job, "run")
    status, output, errors = run(line)
    assert (status, output) == (2, "")
    assert message in errors


def test_list_shows_choices_and_devices(run):
    text = run("list")[1]
    assert all(word in text for word in ("r2d2", "expected_nonzero", "vadam", "bernoulli", "cpu:0"))
    gibbs = " ".join(text.partition("  gibbs ")[2].partition("  exact ")[0].split())
    assert "Models: only linear. Likelihoods: all but poisson, gamma." in gibbs


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "shrinkzoo", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compare" in result.stdout
    assert not any(name in result.stderr for name in ("jax", "pandas", "numpy"))


EXACT = "--likelihood 'normal(noise=1)' --prior 'normal(scale=1)' --out fit.nc"


def test_a_later_file_is_read_as_the_first_was(run):
    rows = [f"{x},5\t{(x % 3) or -99}\t1.1{'0' * (x % 2)}\t{x + 9 * (x % 2)}" for x in range(30)]
    Path("de.tsv").write_text("\n".join(["x\tz\tv\ty", *rows]))
    assert run(f"fit de.tsv --target y --gaps=-99 --category v {EXACT}")[0] == 0
    Path("new.tsv").write_text("x\tz\tv\n5.200\t-099\t1.10\n")
    expected = sz.load("fit.nc").predict(pd.DataFrame({"x": [5200], "z": np.nan, "v": "1.10"}))
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(run("predict fit.nc new.tsv")[1])), expected
    )
    assert "v[1.10]" in run("summary fit.nc")[1]


def test_an_empty_column_keeps_its_place_in_a_file_without_names(run, regression):
    pd.read_csv("data.csv").to_csv("bare.csv", header=False, index=False)
    assert run(f"fit bare.csv --target x4 {EXACT}")[0] == 0
    Path("new.csv").write_text("1,,3,1,10\n2,,1,1.5,9\n")
    expected = sz.load("fit.nc").predict([[1, np.nan, 3, 1], [2, np.nan, 1, 1.5]])
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(run("predict fit.nc new.csv")[1])), expected
    )


def test_a_libsvm_file_to_predict_may_lack_columns_and_have_others(run, regression):
    X, y = regression
    dump_svmlight_file(X, y, "train.svm", zero_based=False)
    assert run(f"fit train.svm --target y {EXACT}")[0] == 0
    Path("new.svm").write_text("0 1:2 2:-1\n0 2:3\n")
    Path("wide.svm").write_text("0 1:2 2:-1 9:1\n0 2:3\n")
    expected = sz.load("fit.nc").predict([[2, -1, 0, 0], [0, 3, 0, 0]])
    for name in ("new.svm", "wide.svm"):
        predicted = pd.read_csv(io.StringIO(run(f"predict fit.nc {name}")[1]))
        pd.testing.assert_frame_equal(predicted, expected)


def test_a_region_called_na_is_one_region_for_every_entry_point(run, regression):
    X, _ = regression
    frame = X.drop(columns="site").assign(region=["EU", "NA"] * 60, y=[0.0, 10.0] * 60)
    frame.to_parquet("rows.parquet")
    fit = sz.fit("rows.parquet", "y", likelihood="normal(noise=1)", prior="normal(scale=1)")
    expected = fit.predict(sz.read_table("rows.parquet"))
    np.testing.assert_allclose(expected["mean"], frame["y"], atol=0.01)
    assert run(f"fit rows.parquet --target y {EXACT}")[0] == 0
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc rows.parquet")[1]))
    pd.testing.assert_frame_equal(predicted, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limit on the size of files")
@pytest.mark.parametrize(
    ("line", "path"),
    [
        (f"fit data.csv --target y {EXACT}", "fit.nc"),
        ("predict gibbs.nc data.csv --out p.csv", "p.csv"),
        slow("update gibbs.nc data.csv --target y --out more.nc", "more.nc"),
        slow("prune gibbs.nc --keep 3 --out small.nc", "small.nc"),
        slow("export gibbs.nc --out model.onnx", "model.onnx"),
        slow("report gibbs.nc --out r", "r/comparison.csv"),
        slow("compare data.csv --target y --prior flat --method map --out c", "c/fits/flat-map.nc"),
    ],
)
def test_a_failed_write_is_one_line_and_keeps_the_old_file(
    run, gibbs_fit, tmp_path, monkeypatch, line, path
):
    import resource

    gibbs_fit.save("gibbs.nc")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))

    # The limit starts as the file is opened, or it would cut JAX's cache short too.
    monkeypatch.setattr("shrinkzoo.runtime.files._lock", limit)
    try:
        status, _, errors = run(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (status, errors) == (2, f"Error: Cannot write {tmp_path / path}: File too large\n")
    assert Path(path).read_text() == "old"
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
@pytest.mark.parametrize(
    "line", ["predict fit.nc data.csv", "summary fit.nc", slow("list"), "--help"]
)
def test_output_that_cannot_be_written_is_one_line(run, gibbs_fit, line):
    gibbs_fit.save("fit.nc")
    with Path("/dev/full").open("w") as full, redirect_stdout(full):
        status, _, errors = run(line)
    assert (status, errors) == (
        2,
        "Error: Cannot write to standard output: No space left on device\n",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limit on the size of files")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_cut_short_is_one_line(tmp_path, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    line = f"ulimit -f 1; {shlex.quote(sys.executable)} -m shrinkzoo fit --help > help.txt"
    result = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr == "Error: Cannot write to standard output: File too large\n"


def test_update_adds_the_rows_of_a_file(run):
    frame = pd.read_csv("data.csv")
    frame[:50].to_csv("first.csv", index=False)
    frame[50:].to_csv("second.csv", index=False)
    run(f"fit data.csv --target y {EXACT}")
    at_once = sz.load("fit.nc").summary()[["mean", "sd"]]
    run(f"fit first.csv --target y {EXACT}")
    assert run("update fit.nc second.csv --target y --out more.nc")[0] == 0
    pd.testing.assert_frame_equal(sz.load("more.nc").summary()[["mean", "sd"]], at_once)


@pytest.mark.slow
def test_a_survival_study_in_centres(run, tmp_path):
    frame = study()[["dose", "marker", "centre", "time", "died"]]
    frame.to_csv("study.csv", index=False)
    formula = "dose + marker + (1 | centre)"
    given = f"study.csv --target time --event died --formula '{formula}'"
    assert run(f"fit {given} --out fit.nc")[0] == 0
    fit = sz.fit(frame, frame["time"], events=frame["died"], formula=formula)

    groups = pd.read_csv(io.StringIO(run("summary fit.nc --groups --format csv")[1]))
    np.testing.assert_allclose(groups["mean"], fit.group_effects()["mean"])
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc study.csv --time 50 --time 50")[1]))
    expected = fit.predict(frame).assign(**{"survival(50)": fit.survival(frame, 50)[50]})
    pd.testing.assert_frame_equal(predicted, expected)

    folds = "--folds 3 --fold-groups centre"
    assert run(f"compare {given} --method gibbs {folds} --test study.csv --out report")[0] == 0
    assert "Kaplan-Meier" in (tmp_path / "report/report.html").read_text(encoding="utf-8")
    assert run("update fit.nc study.csv --target time --out twice.nc")[0] == 0
    assert sz.load("twice.nc").summary().loc["dose", "sd"] < 0.8 * fit.summary().loc["dose", "sd"]


@pytest.mark.slow
def test_the_names_of_groups_are_read_as_written(run):
    names = ["1.1", "1.10", "1.2", "1.20", "007", "7"]
    frame = study(centres=6)[["dose", "level"]].assign(site=np.resize(names, 240))
    frame.to_csv("study.csv", index=False)
    assert run("fit study.csv --target level --formula .+(1|site) --out fit.nc")[0] == 0
    fit = sz.load("fit.nc")
    assert sorted(fit.group_effects().index.get_level_values("level")) == sorted(names)
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc study.csv")[1]))
    pd.testing.assert_frame_equal(predicted, fit.predict(frame))


@pytest.mark.slow
def test_trials_and_column_groups(run):
    frame = study()[["dose", "age", "marker", "cured", "tried"]]
    frame.to_csv("study.csv", index=False)
    options = "--target cured --trials tried --column-group idle=age,marker --method vadam"
    assert run(f"fit study.csv {options} --out fit.nc")[0] == 0
    X = frame.iloc[:, :3]
    choices = {"column_groups": {"idle": ["age", "marker"]}, "method": "vadam"}
    fit = sz.fit(X, frame["cured"], trials=frame["tried"], **choices)
    predicted = pd.read_csv(io.StringIO(run("predict fit.nc study.csv --trials tried")[1]))
    pd.testing.assert_frame_equal(predicted, fit.predict(X, trials=frame["tried"]))
