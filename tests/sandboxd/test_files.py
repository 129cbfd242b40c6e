import io
import tarfile
from pathlib import Path

import pytest

from sandboxd import NotFound, SandboxError


def tar_of(*members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    return io.BytesIO(out.getvalue())


def header_of(**fields):
    """An archive of one header, which need not make sense."""
    member = tarfile.TarInfo("odd")
    for name, value in fields.items():
        setattr(member, name, value)
    return io.BytesIO(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))


async def test_files_are_written_read_and_listed(box):
    await box.write("new/é & ?.txt", b"\0\xff long at first")
    await box.write("new/é & ?.txt", b"\0\xff short", mode=0o600)
    await box.write("new/empty", b"")
    assert await box.read("/workspace/new/é & ?.txt", offset=1, length=3) == b"\xff s"
    assert [(e.name, e.kind, e.size) for e in await box.entries("new")] == [
        ("empty", "file", 0),
        ("é & ?.txt", "file", 8),
    ]
    assert (await box.run("stat -c '%u %a' new new/é*")).text == "0 755\n0 600\n"


async def test_what_is_not_a_file_is_refused_with_the_reason(box):
    await box.run("mkfifo pipe; ln -s loop loop")
    with pytest.raises(NotFound, match="There is no /workspace/absent"):
        await box.read("absent")
    for path, words in (
        ("/tmp", "a folder"),
        ("pipe", "not a regular file"),
        ("loop", "symbolic links"),
        ("a\0", "NUL"),
    ):
        with pytest.raises(SandboxError, match=words):
            await box.read(path)


async def test_symlinks_and_dots_resolve_inside_the_sandbox(box, tmp_path):
    (outside := tmp_path / "outside").write_text("the host's")
    await box.run(
        f"ln -s /etc/passwd absolute; ln -s ../../../../../../etc up; mkdir -p {tmp_path}; ln -s {outside} out"
    )
    for path in "absolute", "up/passwd", "../../../../../etc/passwd":
        assert (
            await box.read(path) == b"nobody:x:65534:65534::/:/bin/sh\n" != Path("/etc/passwd").read_bytes()
        )
    await box.write("out", "the sandbox's")
    assert (await box.read(str(outside)), outside.read_text()) == (b"the sandbox's", "the host's")


async def test_archives_go_in_and_out(box, tmp_path):
    await box.upload(
        "app", tar_of(("bin/run", b"#!/bin/sh\necho ran"), ("link", "bin/run"), ("far", str(tmp_path)))
    )
    assert (await box.run("app/link")).text == "ran\n"
    await box.download("app", out := io.BytesIO())
    with tarfile.open(fileobj=io.BytesIO(out.getvalue())) as archive:
        assert archive.getnames() == ["bin", "bin/run", "far", "link"]
        assert archive.extractfile("link").read().endswith(b"echo ran")

    for wrong, words in (
        (tar_of(("../escape", b"")), "leads out"),
        (io.BytesIO(b"plain text"), "not a whole tar"),
        (header_of(type=tarfile.LNKTYPE, linkname="absent"), "not a whole tar.*absent"),
        (header_of(type=tarfile.DIRTYPE, size=-512), "size below zero"),
        (tar_of(("far/file", b"")), "no /workspace/app"),
    ):
        with pytest.raises(SandboxError, match=words):
            await box.upload("app", wrong)
    assert not (tmp_path / "file").exists()
