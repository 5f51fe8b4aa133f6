"""The README, the manual and the scripts, executed."""

import ast
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import asyncrl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
NUMBER = r"[-+]?\d+\.\d+"
QUICK_STUDIES = "baird random_walk collision cliff_walking maximisation_bias"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(script, folder, *arguments):
    command = [sys.executable, script, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    run("page.py", tmp_path)


def test_the_commands_run(cli):
    page = ROOT / "docs" / "command-line.md"
    Path("study.toml").write_text(blocks(page, "toml")[0])
    for line in [*blocks(page, "console")[0].splitlines(), "asyncrl sweep study.toml"]:
        assert cli(line.removeprefix("asyncrl "))[0] == 0, line


def test_ci_runs_the_readmes_train_command_and_then_its_test_command():
    train, test = (block.splitlines()[0] for block in blocks(ROOT / "README.md", "sh"))
    assert f"{train} || exit\n{test} || exit\n" in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https://)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for module in (asyncrl, asyncrl.envs, asyncrl.exact, asyncrl.sa, asyncrl.diagnostics):
        assert [name for name in module.__all__ if not re.search(rf"[`.]{name}\b", text)] == []


@pytest.mark.parametrize(
    ("name", "line", "tolerance"),
    [
        ("train_actor_critic", f"learned ({NUMBER}), exact ({NUMBER})", 0.02),
        ("train_tdc", f"learned ({NUMBER}), exact ({NUMBER})", 0.02),
        ("mountain_car", f"learned ({NUMBER}), Monte Carlo ({NUMBER})", 0.05),
        ("evaluate_ppo", f"least squares ({NUMBER}), .* exact ({NUMBER})", 0.07),
        ("fictitious_play", rf"strategies \[({NUMBER}).* limit ({NUMBER})", 0.03),
        ("quantile_tracking", f"quantile ({NUMBER}); limit ({NUMBER})", 0.01),
        ("local_attractors", rf"x, y = ({NUMBER}), .* limit \[({NUMBER})", 0.02),
        (f"reproduce {QUICK_STUDIES}", rf"TDC ({NUMBER}) \(({NUMBER})\)", 0.03),
    ],
)
def test_a_script_agrees_with_the_answer_that_it_prints(name, line, tolerance, tmp_path):
    name, *arguments = name.split()
    pairs = re.findall(line, run(ROOT / "scripts" / f"{name}.py", tmp_path, *arguments))
    assert pairs
    for found, expected in pairs:
        assert float(found) == pytest.approx(float(expected), rel=tolerance)


def test_the_long_control_study_runs_in_short(capsys):
    figure = runpy.run_path(ROOT / "scripts" / "reproduce.py")["control"](2, 10**5)
    assert all(len(ax.lines) >= 2 for ax in figure.axes)
    assert re.search(r"Forest-v0 +ActorCritic \[.* 0\. *\]", capsys.readouterr().out)


def test_what_the_package_prints_is_ascii():
    """Docstrings may use Greek, except those that --help prints. So may the labels of figures."""
    drawn = ("plots.py", "heatmap.py")
    found = []
    for path in sorted((ROOT / "asyncrl").rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for statement in ast.walk(tree):
            is_message = isinstance(statement, ast.Raise | ast.JoinedStr | ast.Return)
            if not is_message or path.name in drawn:
                continue
            texts = (n.value for n in ast.walk(statement) if isinstance(n, ast.Constant))
            found += [(path.name, t) for t in texts if isinstance(t, str) and not t.isascii()]
    assert [text for _, text in found if not text.startswith(("θ[", "π("))] == []


def test_public_signatures_can_be_inspected():
    modules = (asyncrl, asyncrl.agents, asyncrl.exact, asyncrl.plots)
    members = [
        value for module in modules for name, value in vars(module).items() if name[0] != "_"
    ]
    members += [value for kind in members if inspect.isclass(kind) for value in vars(kind).values()]
    functions = [*filter(inspect.isfunction, members), asyncrl.Trajectory.from_dataframe]
    assert asyncrl.QLearning.to_dataframe in functions
    for function in functions:
        inspect.signature(function)  # evaluates the annotations
