"""What users install runs the demo, away from the checkout and with only the declared dependencies."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from perennial.testing import ScriptedModel, ScriptedServer, call
from tests.cli.command import run_demo

ROOT = Path(__file__).parents[1]
SOURCE = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "services", "schemas", "sandboxd")

pytestmark = pytest.mark.timeout(600)


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """One for both tests, so that the dependencies are installed once."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    return folder


def install(environment, requirement):
    target = ("--python", environment / "bin/python")
    pip(*target, "uninstall", "--yes", "--quiet", "perennial-agents")
    pip(*target, "install", "--no-compile", "--constraint", ROOT / "requirements.lock", requirement)


async def whole_demo(environment, folder, *arguments, **env):
    result = await run_demo(
        folder, *arguments, program=[environment / "bin/perennial"], env=env | {"PYTHONPATH": ""}
    )
    assert result.status == 0, result.err
    for line in "$ kill -9", "made 1 payment", "The fork shares", "no message lost":
        assert line in result.out
    return result.out


def script(prompt):
    if prompt.results:
        return "Said by the configured model."
    return call("voucher", dollars=42) if "voucher" in prompt.text else call("refund", payment_id="pay_7")


async def test_the_wheel_runs_the_demo(environment, tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    install(environment, *tmp_path.glob("*.whl"))

    assert "The model is scripted" in await whole_demo(environment, tmp_path)


async def test_an_install_from_a_git_url_runs_the_demo_on_a_configured_model(environment, tmp_path):
    (repository := tmp_path / "repository").mkdir()
    for name in SOURCE:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in ["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--no-verify", "--message=All"]:
        subprocess.run([*git, *command], cwd=repository, check=True)
    install(environment, f"git+{repository.as_uri()}")
    shutil.rmtree(repository)

    # A scripted server stands in for the real model.
    with ScriptedServer(ScriptedModel(script)) as server:
        story = await whole_demo(environment, tmp_path, "--model", "in-house", OPENAI_BASE_URL=server.url)

    assert f"The model is real: in-house at {server.url}." in story
    assert "answered: Said by the configured model." in story
    assert {prompt.model for prompt in server.script.prompts} == {"in-house"}
