import pytest

from perennial.core.errors import PerennialError
from perennial.local.downloads import java, maven, maven_jars
from perennial.local.downloads.cache import cache_root

SLF4J = "org.slf4j:slf4j-simple:1.7.36"
SETTINGS = """<?xml version="1.0" encoding="UTF-8"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
  <mirrors><mirror><id>company</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors>
</settings>
"""


@pytest.fixture(scope="module")
def real():
    """What the developer's own cache holds: a repository with SLF4J, a Java and a Maven."""
    maven_jars(SLF4J)
    return cache_root() / "maven", java().parent.parent, maven.maven()


@pytest.fixture(autouse=True)
def settings(real, mirror, home, monkeypatch):
    repository, java_home, program = real
    mirror.folder.symlink_to(repository)
    monkeypatch.setenv("JAVA_HOME", str(java_home))
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    file = home / ".m2/settings.xml"
    file.write_text(SETTINGS.format(url=mirror.url), encoding="utf-8-sig", newline="\r\n")
    return file


def test_jars_come_with_their_dependencies_through_the_proxy_from_the_mirror(mirror, proxy):
    jars = maven_jars(SLF4J).glob("*.jar")

    assert {jar.name for jar in jars} == {"slf4j-simple-1.7.36.jar", "slf4j-api-1.7.36.jar"}
    assert "/org/slf4j/slf4j-simple/1.7.36/slf4j-simple-1.7.36.jar" in mirror.seen
    assert proxy.seen


def test_a_failure_names_the_jar_and_the_settings_and_no_proxy_holds(mirror, proxy, settings, monkeypatch):
    settings.write_text(SETTINGS.format(url=f"{mirror.url}/wrong"))
    monkeypatch.setenv("NO_PROXY", ".corp.example, 127.0.0.1")

    with pytest.raises(PerennialError, match=r"(?s)slf4j-simple-1\.7\.36.*/wrong.*settings\.xml"):
        maven_jars(SLF4J)
    assert mirror.seen
    assert not proxy.seen


def test_broken_settings_are_named(settings):
    settings.write_text("<settings>")
    with pytest.raises(PerennialError, match=r"settings\.xml is not well-formed"):
        maven_jars(SLF4J)


def test_a_bundle_with_no_certificate_is_named(home):
    (home / "ca.pem").write_text("nothing")
    with pytest.raises(PerennialError, match="SSL_CERT_FILE names"):
        maven_jars(SLF4J)


def test_a_java_home_that_is_too_old_gives_way_to_the_path(real, home, monkeypatch):
    (home / "bin").mkdir()
    (home / "bin/java").write_text("#!/bin/sh\necho '    java.specification.version = 1.8' >&2\n")
    (home / "bin/java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(home))
    monkeypatch.setenv("PATH", str(real[1] / "bin"), prepend=":")

    assert java() == real[1] / "bin/java"
