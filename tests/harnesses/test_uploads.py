"""Versions of a harness's code: by the client, through a gateway, and from the command line."""

import asyncio
import os
import tarfile
from io import BytesIO

import pytest

from perennial import Client, PerennialError
from perennial.client.errors import Forbidden
from perennial.client.harnesses import pack
from perennial.core.errors import NotFound
from perennial.store import Store
from perennial.uploads import Uploads
from tests.cli.command import run
from tests.gateway.server import Gateway


@pytest.fixture
def code(tmp_path):
    (code := tmp_path / "code" / "bin").mkdir(parents=True)
    (code / "main").write_text("echo one")
    (code / "main").chmod(0o700)
    (code.parent / ".env").write_text("KEY=secret")
    return code.parent


async def test_versions_are_uploaded_listed_and_pinned_within_a_tenant(deployment, code):
    platform = deployment.client
    await platform.upload_harness("coder", code)
    await platform.upload_harness("rival/coder", code)
    async with Gateway(deployment) as gateway:
        env = gateway.env | {"PERENNIAL_TOKEN": await gateway.token_for("admin", "acme", "Grace")}
        async with Client(url=gateway.url, token=env["PERENNIAL_TOKEN"]) as client:
            first = await client.upload_harness("acme/coder", code, note="First.")
            os.utime(code / "bin/main", (1, 1))
            assert await client.upload_harness("acme/coder", code) == first
            assert (first.version, first.files, first.by, first.note) == (1, 1, "Grace", "First.")

            (code / "weights").write_bytes(os.urandom(1_200_000))
            assert (await run("harness", "pin", "acme/coder", "1", env=env)).status == 0
            second = await run("harness", "upload", "acme/coder", code, env=env)
            assert second.out == "acme/coder version 2 has 2 files.\n"
            assert "Version 1 is still pinned" in second.err
            listed = (await run("harness", "ls", env=env)).out.splitlines()[1:]
            assert [each.split()[:3] for each in listed] == [
                ["acme/coder", "1", "pinned"],
                ["coder", "1", "1"],
            ]
            assert [each.version for each in await client.harness_versions("acme/coder")] == [2, 1]
            assert (await client.pin_harness("acme/coder", None)).version == 2

            for refused, kind, why in [
                (client.upload_harness("coder", code), Forbidden, "start with acme/"),
                (client.pin_harness("coder", 1), Forbidden, "start with acme/"),
                (client.harness_versions("rival/coder"), NotFound, "reaches only"),
                (client.harness_versions("acme/cod"), NotFound, "There is no harness"),
                (client.pin_harness("acme/coder", 3), NotFound, "no version 3"),
                (client.upload_harness("acme/../x", code), PerennialError, "not a harness's name"),
                (client.upload_harness("acme/coder", code / "absent"), PerennialError, "Cannot read"),
            ]:
                with pytest.raises(kind, match=why):
                    await refused

    uploads = platform._uploads
    whose = [(await uploads.find(each, "coder", None)).name for each in ("acme/a", "other/a", "shared")]
    assert whose == ["acme/coder", "coder", "coder"]
    with tarfile.open(fileobj=BytesIO(await uploads.archive(await uploads.current("acme/coder")))) as archive:
        assert {each.name: each.mode for each in archive} == {
            "bin": 0o755,
            "bin/main": 0o755,
            "weights": 0o644,
        }


async def test_uploads_at_once_each_get_a_version_and_a_bad_archive_gets_none(code):
    uploads = Uploads(Store.in_memory(), "test")

    async def add(archive):
        return await uploads.add("coder", [await uploads.add_part("coder", archive)], "ada", "")

    def holding(name):
        with tarfile.open(fileobj=(out := BytesIO()), mode="w:gz") as archive:
            archive.addfile(tarfile.TarInfo(name))
        return out.getvalue()

    made = await asyncio.gather(*(add(holding(name)) for name in "abcde"))
    assert sorted(each.version for each in made) == [1, 2, 3, 4, 5]
    (code / "empty").mkdir()
    for archive, why in [
        (b"Not one.", "not a whole"),
        (pack(code)[:60], "not a whole"),
        (holding("../up"), "leads out"),
        (holding("long" * 9000), "A header in the archive is over"),
        (pack(code / "empty"), "no files"),
    ]:
        with pytest.raises(PerennialError, match=why):
            await add(archive)
    with pytest.raises(PerennialError, match="has not been uploaded"):
        await uploads.add("coder", ["0" * 64], "ada", "")
    assert len(await uploads.versions("coder")) == 5
