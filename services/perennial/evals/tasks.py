"""Finding and reading the tasks of a suite, each a folder in Harbor's format."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import ValidationError

from perennial.core.errors import PerennialError, explain
from perennial.evals.folders import digest_of, read_text
from perennial.evals.task_file import ROOT_USERS, Ours, TaskFile
from perennial.models.catalog import toml_file

MAX_TASKS = 5000
# Benchmarks mark their files so, to be found in training data. Harbor does not show it to the agent either.
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+", re.IGNORECASE)
_HEREDOC = re.compile(r"""\s\d*<<-?\s*["']?([\w.-]+)""")


@dataclass(frozen=True)
class Task:
    """With no `instruction`, the turn that was under way at its event goes on."""

    name: str
    folder: Path
    digest: str
    file: TaskFile
    instruction: str
    workdir: str | None

    @property
    def ours(self) -> Ours:
        return self.file.metadata.perennial

    def has(self, path: str) -> bool:
        return (self.folder / path).is_file()

    def egress(self, phase: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """None leaves it to the template."""
        for said in phase, self.file.environment.egress:
            if said is not None:
                return said
        if self.ours.event:  # What ran on a real agent's computer must have no effect now.
            return ()
        return None if self.ours.template or self.has("environment/template.yaml") else ("public",)


def read_suite(folder: Path, patterns: Sequence[str] = ()) -> list[Task]:
    """`folder` is a task, or has tasks below it. Every task's problem is reported at once."""
    if not folder.is_dir():
        raise PerennialError(f"There is no folder {folder}.")
    found = {each.relative_to(folder).as_posix(): each for each in _task_folders(folder)}
    if not found:
        raise PerennialError(f"There is no task.toml in or below {folder}.")
    found = {folder.resolve().name if name == "." else name: each for name, each in found.items()}
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in found):
            raise PerennialError(f"No task in {folder} matches {pattern}.")
    names = [name for name in found if any(fnmatchcase(name, each) for each in patterns or ["*"])]
    if len(names) > MAX_TASKS:
        raise PerennialError(f"A run can have {MAX_TASKS:,} tasks. Choose some with --task.")
    tasks, problems = [], []
    for name in names:
        try:
            tasks.append(read_task(found[name], name))
        except PerennialError as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"Cannot read {error.filename}: {error.strerror}.")
    if problems:
        more = [f"And {len(problems) - 10} more."] if problems[10:] else []
        raise PerennialError("\n".join(problems[:10] + more))
    return tasks


def read_task(folder: Path, name: str) -> Task:
    with toml_file(folder / "task.toml", str(folder / "task.toml")) as tables:
        try:
            file = TaskFile.model_validate(tables)
        except ValidationError as error:
            raise PerennialError(f"{explain(error)}.") from None
    ours, dockerfile = file.metadata.perennial, folder / "environment/Dockerfile"
    workdir = file.environment.workdir
    if dockerfile.is_file() and not ours.template:
        workdir = _read_dockerfile(dockerfile, workdir)
    instruction = _CANARY.sub("", read_text(folder / "instruction.md")).strip()
    task = Task(name, folder, digest_of(folder), file, instruction, workdir)
    if problem := _why_unfit(task):
        raise PerennialError(f"{folder} {problem}")
    return task


def _why_unfit(task: Task) -> str | None:
    ours = task.ours
    if not (task.instruction or ours.event):
        return "has an empty instruction.md."
    if not (task.has("tests/test.sh") or ours.scorers):
        return "has nothing to score it. Add tests/test.sh, or [[metadata.perennial.scorers]]."
    if ours.template or ours.event or task.has("environment/template.yaml"):
        return None
    if task.has("environment/docker-compose.yaml") or task.has("environment/docker-compose.yml"):
        return "uses Docker Compose, which is not supported. Start its services in environment/template.yaml."
    if not (task.file.environment.docker_image or task.has("environment/Dockerfile")):
        return "has no computer. Add environment/Dockerfile, or a `template` under [metadata.perennial]."
    return None


def _read_dockerfile(file: Path, override: str | None) -> str:
    """Its working folder. sandboxd takes only the files and the variables of an image."""
    stages: dict[str, dict[str, str]] = {}
    stage: dict[str, str] = {}
    for line in _instructions(read_text(file)):
        match line.split():
            case [verb, *words] if verb.upper() == "FROM":
                names = [word.lower() for word in words if not word.startswith("--")] or [""]
                stages[names[-1]] = stage = dict(stages.get(names[0], {}))
            case [verb, *words] if verb.upper() in ("WORKDIR", "USER", "ENTRYPOINT"):
                value = " ".join(words).strip("\"'")
                above = stage.get("WORKDIR", "/") if verb.upper() == "WORKDIR" else ""
                stage[verb.upper()] = posixpath.join(above, value)
    if stage.get("USER") not in ROOT_USERS:
        raise PerennialError(f"{file} ends as the USER {stage['USER']}, and an agent's tools run as root.")
    if stage.get("ENTRYPOINT", "[]") != "[]":
        raise PerennialError(
            f"{file} has an ENTRYPOINT, which is not run. Start that under `setup` in [metadata.perennial]."
        )
    if "$" in (workdir := override or stage.get("WORKDIR", "/")):
        raise PerennialError(f"{file} has a variable in its WORKDIR. Set `workdir` under [environment].")
    return posixpath.normpath(workdir)


def _instructions(dockerfile: str) -> Iterator[str]:
    """Without the text of heredocs, where Python's `from` would pass for a new stage."""
    lines = re.sub(r"\\[ \t]*\n", " ", dockerfile).splitlines()
    last_at, at = {line.strip(): number for number, line in enumerate(lines)}, 0
    while at < len(lines):
        yield (line := lines[at])
        for end in _HEREDOC.findall(line) if line.lstrip().upper().startswith(("RUN", "COPY", "ADD")) else ():
            if last_at.get(end, 0) > at:  # Or it is only like one, as a shift is.
                at = next(number for number in range(at + 1, len(lines)) if lines[number].strip() == end)
        at += 1


def _task_folders(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        if {"task.toml", "instruction.md"} & {name.lower() for name in files}:
            folders.clear()
            yield Path(parent)
        here = Path(parent).resolve()
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and not here.is_relative_to((here / name).resolve())
        )
