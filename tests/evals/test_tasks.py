import re
import tarfile
import tomllib
from io import BytesIO
from pathlib import Path

import pytest

from perennial import PerennialError
from perennial.evals.folders import archive_of
from perennial.evals.scoring import parse_reward
from perennial.evals.task_file import Ours, TaskFile
from perennial.evals.tasks import read_suite
from tests.evals.suites import TINY, write_task

MANUAL = (Path(__file__).parents[2] / "docs/evals.md").read_text()


def test_an_older_harbor_task_is_read_as_harbor_reads_it(tmp_path):
    toml = """version = "1.0"
        [metadata]
        difficulty = "easy"
        [verifier]
        timeout_sec = 120.0
        env = { LEVEL = "${LEVEL:-3}" }
        [environment]
        memory = "2G"
        cpus = 1
        allow_internet = false
    """
    dockerfile = "FROM a AS one\nWORKDIR /srv\nFROM b\nUSER 7\nfrom --platform=x one\nworkdir \\\n app\n"
    instruction = "\ufeff<!-- harbor-canary GUID 1 -->\r\n\r\nDo it.\r\n# A canary sings.\r\n"
    write_task(tmp_path / "suite/deep/er", instruction, toml, environment__Dockerfile=dockerfile)
    [task] = read_suite(tmp_path / "suite")
    assert (task.name, task.instruction, task.workdir) == ("deep/er", "Do it.\n# A canary sings.", "/srv/app")
    assert (task.file.environment.limits.memory, task.file.verifier.env) == (2 << 30, {"LEVEL": "3"})
    assert (task.egress(None), task.egress(("example.org",))) == ((), ("example.org",))


def test_the_text_of_a_dockerfiles_heredoc_is_no_instruction(tmp_path):
    dockerfile = (
        "FROM a\n# Not <<END\nRUN echo $((1<<END))\nWORKDIR /app\n"
        "RUN cat <<'END' > app.py\nfrom flask import Flask\nuser = 1\nEND\n"
        "COPY <<-ONE <<TWO ./\n\tuser www;\n\tONE\nuser www;\nTWO\nWORKDIR src\n"
    )
    [task] = read_suite(write_task(tmp_path, toml="", environment__Dockerfile=dockerfile))
    assert task.workdir == "/app/src"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"toml": '[[steps]]\nname = "a"'}, "`steps` is not supported"),
        ({"toml": f"{TINY}[environment]\ngpus = 1"}, "environment: `gpus` is not supported"),
        ({"toml": f'{TINY}[verifier]\nenvironment_mode = "separate"'}, "separate environment"),
        ({"toml": TINY + '[verifier.env]\nKEY = "${OPENAI_API_KEY}"'}, "secrets stay out"),
        ({"toml": f'{TINY}[agent]\nuser = "agent"'}, "only root"),
        ({"toml": f"{TINY}[agent]\ntimeout_sec = -1"}, "agent.timeout_sec"),
        ({"toml": f"{TINY}tempalte = 1"}, "metadata.perennial.tempalte"),
        ({"toml": f"{TINY}scorers = [{{}}]"}, "exactly one of"),
        ({"toml": f'{TINY}scorers = [{{name = "tests", command = "true"}}]'}, "a built-in scorer"),
        ({"toml": 'schema_version = "2.0"'}, "schema_version"),
        ({"toml": "[agent"}, "not valid TOML"),
        ({"toml": ""}, "has no computer"),
        ({"toml": "", "environment__docker-compose_yaml": ""}, "Docker Compose"),
        ({"toml": "", "environment__Dockerfile": 'FROM a\nENTRYPOINT ["x"]'}, "ENTRYPOINT"),
        ({"toml": "", "environment__Dockerfile": "FROM a\nWORKDIR $HOME"}, "variable in its WORKDIR"),
        ({"instruction": " \n"}, "empty instruction.md"),
        ({"instruction": "Do it.".encode("utf-16")}, "not UTF-8"),
        ({"test": None}, "nothing to score it"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, files, problem):
    write_task(tmp_path / "good")
    write_task(tmp_path / "bad", **files)
    with pytest.raises(PerennialError, match=rf"bad.*{re.escape(problem)}"):
        read_suite(tmp_path)
    assert [task.name for task in read_suite(tmp_path, ["g*"])] == ["good"]


def test_a_script_that_was_saved_on_windows_runs_and_no_link_leads_out(tmp_path):
    task = write_task(
        tmp_path / "task", tests__test_sh="\ufeff#!/bin/sh\r\ntrue\r\n", tests__rows_csv="a\r\n"
    )
    (tmp_path / "private").write_text("secret")
    (task / "tests/link").symlink_to(tmp_path / "private")
    with tarfile.open(fileobj=BytesIO(archive_of(task / "tests", task))) as archive:
        assert archive.extractfile("test.sh").read() == b"#!/bin/sh\ntrue\n"
        assert archive.getmember("test.sh").mode == 0o755
        assert archive.extractfile("rows.csv").read() == b"a\r\n"
        assert archive.getmember("link").issym()


def test_a_reward_is_a_finite_number():
    assert parse_reward("reward.txt", b" 0.5\r\n") == parse_reward("reward.json", b'{"a": 1, "b": 0}') == 0.5
    assert parse_reward("reward.json", b'{"reward": 1, "seconds": 30}') == 1
    for name, content in (
        ("txt", b""),
        ("txt", b"nan"),
        ("json", b'{"a": "1"}'),
        ("json", b"{}"),
        ("json", b"[1]"),
    ):
        with pytest.raises(PerennialError, match="not a reward"):
            parse_reward(f"reward.{name}", content)


def test_the_manual_has_every_key_of_ours_and_its_example_loads():
    assert [name for name in Ours.model_fields if f"`{name}`" not in MANUAL] == []
    [example] = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    assert len(TaskFile.model_validate(tomllib.loads(example)).metadata.perennial.scorers) == 2
