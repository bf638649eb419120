import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import write_folder

from faa import evaluate, load_policy
from faa.cli import terminal
from faa.report.evaluation import evaluation_plot
from faa.report.plots import png

TINY_SEARCH = ["--rounds", 1, "--trials", 3, "--top", 1, "--epochs", 1, "--width", 4, "--workers", 1, "--slice", 16]
TINY_TRAINING = ["--width", 2, "--epochs", 1]


def test_search_train_and_eval_on_a_folder_with_rare_classes_and_odd_names(faa, tmp_path, monkeypatch):
    write_folder(tmp_path / "project/photos", {"$x^$ 猫": 50, "=1+1": 3, "[bold]<b>": 1})
    code, out, err = faa(
        "search", "--dataset", "project/photos", "--out", "project/p/mine.json", *TINY_SEARCH, "--json"
    )
    assert (code, json.loads(out)["policy"]) == (0, "project/p/mine.json")
    assert "Only one training image of: [bold]<b>" in err
    assert str(tmp_path) not in Path("project/p/mine.json").read_text()

    Path("project").rename("moved")
    code, out, err = faa("train", "--policy", "moved/p/mine.json", "--yoto", *TINY_TRAINING, "--json")
    assert "photos: 43 training images" in err
    run = tmp_path / json.loads(out)["run"]

    monkeypatch.chdir("moved")
    result = json.loads(faa("eval", run, "--json")[1])
    assert result["classes"] == ["$x^$ 猫", "=1+1", "[bold]<b>"]
    betas = [row["beta"] for row in result["sweep"]]
    assert (betas[0], betas[-1], result["chosen_beta"]) == (0, 0.995, 0.995)
    assert [sum(row) for row in result["confusion"]] == result["test_counts"]
    assert all(row["recall"][2] is None and 0 <= row["balanced_accuracy"] <= 1 for row in result["sweep"])
    figure = evaluation_plot(evaluate(run))
    assert (run / "eval.png").read_bytes() == png(figure)
    _, against_beta, _, confusion = figure.axes
    curves = {line.get_label(): list(line.get_ydata()) for line in against_beta.lines}
    assert curves["Balanced"] == pytest.approx([100 * row["balanced_accuracy"] for row in result["sweep"]])
    low, high = against_beta.get_ylim()
    assert all(0 <= tick <= 100 for tick in against_beta.get_yticks() if low <= tick <= high)
    assert [int(text.get_text()) for text in confusion.texts] == [n for row in result["confusion"] for n in row if n]
    out = faa("eval", run, "--beta", 0.95)[1]
    assert all(text in out for text in [*result["classes"], "unmeasured", "0.95"])
    assert faa("eval", run, "--beta", 1.5)[0] == 2


def test_train_takes_the_policys_imbalance_unless_given_one(faa):
    faa("search", "--dataset", "digits", "--imbalance", "step:20", "--folds", 1, *TINY_SEARCH)
    assert load_policy("policies/digits.json").provenance["dataset"]["imbalance"] == "step:20"
    assert "digits (step:20)" in faa("train", "--policy", "policies/digits.json", *TINY_TRAINING)[2]
    assert (
        "digits (half:5)"
        in faa("train", "--policy", "policies/digits.json", "--imbalance", "half:5", *TINY_TRAINING)[2]
    )


def test_a_fixed_beta_on_balanced_data_is_told_about_imbalance(faa):
    code, _, err = faa("train", "--dataset", "digits", "--beta", 0.99, *TINY_TRAINING, "--run", "fixed")
    assert code == 0
    assert "--imbalance" in err
    result = json.loads(faa("eval", "fixed", "--json")[1])
    assert (result["chosen_beta"], len(result["sweep"]), result["sweep"][0]["minor_accuracy"]) == (0.99, 1, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search --dataset nowhere", "nowhere is not a folder"),
        ("search --dataset digits --folds 0", "--folds 0"),
        ("search --dataset digits --trials 5", "--top 10"),
        ("search --dataset digits --preset papre", "--preset papre"),
        ("search --dataset digits --exclude FlipX,Invrt", "did you mean Invert?"),
        ("search --dataset digits --imbalance step", "step:20"),
        ("search --dataset digits --device tpu", "--device tpu"),
        ("search --dataset digits --out file/policy.json", "Can't write to file"),
        ("search --dataset digits --run file/run", "Can't write to file"),
        ("search --dataset digits --time-budget 10", "such as 90s"),
        ("search --dataset digits --ray-address local", "host:port"),
        ("search --dataset digits --out .", "is a folder"),
        ("train --dataset digits --yoto --beta 0.9", "only one"),
        ("train --dataset digits --retrain", "Add --yoto"),
        ("train --dataset digits --yoto --metric speed", "macro_f1"),
        ("train --dataset digits --beta nan", "--beta nan"),
        ("train --dataset digits --model vgg", "resnet18"),
        ("train --dataset digits --model hf-hub:someone/model", "timm network's name"),
        ("train --dataset digits --model small --pretrained", "Pretrained weights need"),
        ("train --dataset digits --weights nowhere", "--weights nowhere"),
        ("inspect --dataset file", "path,label"),
        ("predict nowhere file", "faa train"),
        ("export nowhere --out model.bin", "--format"),
        ("train --dataset digits --policy missing.json", "missing.json"),
        ("train --dataset digits --policy file", "line 1"),
        ("train", "Pass --dataset"),
        ("eval nowhere", "faa train"),
    ],
)
def test_a_mistake_exits_2_with_one_message_before_any_work(faa, tmp_path, arguments, message):
    Path("file").touch()
    code, out, err = faa(*arguments.split())
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(("later", "warning"), [(0, None), (35_940, "about 10.0 hours on this hardware. Try --less.")])
def test_long_work_says_so_in_its_first_minute(monkeypatch, capsys, later, warning):
    clock = [0.0]
    monkeypatch.setattr(terminal, "monotonic", lambda: clock[0])
    with terminal.TerminalProgress().stage("Work", 60, later=later, advice="Try --less.") as advance:
        for _ in range(20):
            clock[0] += 1
            advance(1)
    err = capsys.readouterr().err
    assert "Work: 18%, about 49 s left" in err
    assert warning in err if warning else "--less" not in err


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("search --help", "--folds"),
        ("search --dataset digits --folds 0", "--folds 0"),
        ("search --dataset digits --exclude Invret", "did you mean Invert"),
        ("search --dataset digits --trials 5", "Lower --top"),
        ("train --dataset digits --pretrained --yoto --beta 1", "only one of them"),
    ],
)
def test_help_and_errors_in_flags_need_no_torch(command, said):
    code = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules)); import faa.__main__"
    done = subprocess.run([sys.executable, "-c", code, *command.split()], capture_output=True, text=True)
    assert said in done.stdout + done.stderr
    assert done.stdout.endswith("False\n")
