import hashlib
import json
import tarfile

import pytest

from perennial.core.errors import PerennialError
from perennial.local.downloads import conda_package


@pytest.fixture(autouse=True)
def channel(mirror, tmp_path):
    """A conda-forge with one package in it."""
    index = {"name": "greeting", "version": "1.0", "build": "0", "build_number": 0, "subdir": "noarch"}
    files = {
        "info/index.json": json.dumps(index),
        "info/files": "share/greeting\n",
        "share/greeting": "hello",
    }
    archive = mirror.folder / "conda-forge/noarch/greeting-1.0-0.tar.bz2"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:bz2") as package:
        for name, text in files.items():
            (tmp_path / "member").write_text(text)
            package.add(tmp_path / "member", name)
    record = index | {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    archive.with_name("repodata.json").write_text(json.dumps({"packages": {archive.name: record}}))


def greeting():
    return (conda_package("greeting=1.0") / "share/greeting").read_text()


def test_it_downloads_once_through_the_proxy_from_the_mirror(mirror, proxy, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url)
    assert greeting() == "hello"
    assert proxy.seen

    mirror.seen.clear()
    assert greeting() == "hello"
    assert not mirror.seen


@pytest.mark.parametrize(
    "setting",
    ["channel_alias: URL/", "custom_channels:\n  conda-forge: URL", "channels:\n  - URL/conda-forge"],
)
def test_a_condarc_saved_on_windows_names_the_mirror_and_its_authority(mirror, home, monkeypatch, setting):
    monkeypatch.delenv("SSL_CERT_FILE")
    text = f"{setting.replace('URL', mirror.url)}\nssl_verify: ~/ca.pem\n"
    (home / ".condarc").write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert greeting() == "hello"


def test_no_proxy_goes_around_the_proxy(mirror, proxy, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    assert greeting() == "hello"
    assert not proxy.seen


def test_a_failure_names_the_package_and_the_settings_but_no_password(mirror, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url.replace("//", "//ann:hunter2@") + "/wrong")

    with pytest.raises(PerennialError, match=r"(?s)greeting=1\.0.*/wrong.*CONDA_CHANNEL_ALIAS") as failure:
        greeting()
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("text", ["channel_alias: [", "- a list", "channels: 3"])
def test_a_broken_condarc_is_named(mirror, home, monkeypatch, text):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url)
    (home / ".condarc").write_text(text)

    with pytest.raises(PerennialError, match=r"\.condarc"):
        greeting()
