import json
import tarfile
from io import BytesIO
from urllib.request import urlopen

import pytest

from sandboxd.runtime.files import MAX_LISTED
from tests import forked


@pytest.fixture
def sandboxd(daemon, sandboxes):
    def sandboxd(*arguments, status=0, input=b"", **env):
        env = {"SANDBOXD_TOOLS": None, "PERENNIAL_HOME": None} | daemon.env | env
        ended, out, err = forked.run("-m", "sandboxd", *arguments, env=env, input=input)
        assert ended == status, err
        return (err if status else out).decode().strip()

    return sandboxd


def test_a_sandbox_is_made_used_forked_and_removed(sandboxd, tmp_path):
    box = sandboxd("create", "tiny")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("hello")
    sandboxd("cp", tmp_path / "site", f"{box}:/srv")
    assert sandboxd("exec", box, "--", "sh", "-c", "tee /srv/piped; httpd -h /srv -p 80", input=b"in") == "in"
    checkpoint = sandboxd("checkpoint", box)
    assert json.loads(sandboxd("checkpoints", box, "--json"))["id"] == checkpoint
    forks = sandboxd("fork", box, "--count", 2).split()
    sandboxd("suspend", forks[1])
    assert urlopen(sandboxd("tunnel", forks[1], 80)).read() == b"hello"
    sandboxd("cp", f"{forks[0]}:/srv", tmp_path / "back")
    assert (tmp_path / "back/piped").read_text() == "in"
    sandboxd("rm", box)
    sandboxd("rm", "--erase", forks[0], "absent")
    assert [each for each in (box, *forks) if each in sandboxd("ls")] == [forks[1]]


def test_a_file_is_copied_into_a_folder_that_is_too_large_to_list(sandboxd, tmp_path):
    box, links = sandboxd("create", "tiny"), BytesIO()
    with tarfile.open(
        fileobj=links, mode="w:gz"
    ) as archive:  # The disk has too few inodes for so many files.
        for number in range(MAX_LISTED + 1):
            link = tarfile.TarInfo(f"srv/{number}")
            link.type, link.linkname = tarfile.LNKTYPE, "etc/passwd"
            archive.addfile(link)
    sandboxd("exec", box, "--", "tar", "xzC", "/", input=links.getvalue())
    (tmp_path / "one-more").write_text("hello")
    sandboxd("cp", tmp_path / "one-more", f"{box}:/srv")
    assert sandboxd("exec", box, "--", "cat", "/srv/one-more") == "hello"


def test_exec_has_the_commands_status_and_its_own_for_what_is_not_the_commands_fault(sandboxd):
    box = sandboxd("create", "tiny")
    assert sandboxd("exec", box, "--", "sh", "-c", "echo no >&2; exit 3", status=3) == "no"
    assert "timed out" in sandboxd("exec", box, "--timeout", 0.1, "--", "sleep", 60, status=124)
    assert "no sandbox absent" in sandboxd("exec", "absent", "--", "true", status=125)
    job = sandboxd("exec", box, "-d", "--", "sleep", 600)
    sandboxd("kill", box, job)
    sandboxd("exec", box, "--id", job, status=137)


def test_mistakes_are_explained(sandboxd, tmp_path):
    assert "lower-case" in sandboxd("rm", "../x", status=1)
    assert "No sandboxd was found" in sandboxd(
        "ls", status=1, SANDBOXD_HOME=tmp_path, PERENNIAL_HOME=tmp_path
    )
    assert "Another sandboxd" in sandboxd("serve", status=1)
    assert "Run `sandboxd install`" in sandboxd("serve", status=1, SANDBOXD_TOOLS=tmp_path)
    findings = [json.loads(line) for line in sandboxd("doctor", "--json").splitlines()]
    assert {each["check"]: each["verdict"] for each in findings}.items() >= {
        "self test": "ok",
        "store": "ok",
    }.items()


def test_a_split_is_set_listed_and_removed(sandboxd):
    box = sandboxd("create", "tiny")
    sandboxd("exec", box, "--", "sh", "-c", "echo hello >index.html; httpd -p 80")
    assert urlopen(sandboxd("split", "set", box, f"old={box}:81:0", f"new={box}:80")).read() == b"hello\n"
    rows = [line.split()[1:] for line in sandboxd("split", "ls").splitlines() if line.startswith(box)]
    assert rows == [["old", f"{box}:81", "0", "0"], ["new", f"{box}:80", "1", "1"]]
    assert "must be VARIANT=ID:PORT" in sandboxd("split", "set", box, f"{box}:80", status=1)
    sandboxd("split", "rm", box)
