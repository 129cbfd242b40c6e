"""Jars, fetched by Maven so that the user's mirrors and credentials apply."""

import os
import shutil
import ssl
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from perennial.core.errors import PerennialError
from perennial.local.downloads.cache import cache_root, cached, exclusively
from perennial.local.downloads.conda import conda_package
from perennial.local.downloads.jvm import JAVA_ENV, installed_java, java
from perennial.local.downloads.progress import download
from perennial.local.downloads.trust import ca_bundle, java_trust_store

_MAVEN = "maven=3.9.16"
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_QUICK = "-XX:TieredStopAtLevel=1"  # The run is too short for the optimising compiler to pay.
_ADVICE = (
    "For a Maven mirror, name it in ~/.m2/settings.xml. "
    "For a proxy, set HTTPS_PROXY. For a private certificate authority, set SSL_CERT_FILE."
)


def maven_jars(*coordinates: str) -> Path:
    """Return a folder with each `group:artifact:version[:type[:classifier]]` and what it needs to run."""
    pom = _pom(coordinates)

    def copy(folder: Path) -> None:
        env = JAVA_ENV | {"JAVA_HOME": str(java().parent.parent)}
        repository = cache_root() / "maven"
        options = ["--batch-mode", "--update-snapshots", "--settings=settings.xml", "-DincludeScope=runtime"]
        with exclusively(repository), TemporaryDirectory() as scratch:
            project = Path(scratch)
            (project / "pom.xml").write_bytes(pom)
            (project / "settings.xml").write_bytes(_settings())
            download(
                ", ".join("-".join(each.split(":")[1:3]) for each in coordinates),
                [maven(), *options, f"-Dmaven.repo.local={repository}", f"-DoutputDirectory={folder}", _COPY],
                env=env | {"MAVEN_OPTS": f"{_QUICK} {_trust(project)} {os.environ.get('MAVEN_OPTS', '')}"},
                cwd=project,
                measure=lambda output: (f"{output.count('Downloaded from')} files", None),
                advice=_ADVICE,
            )

    return cached(" ".join(coordinates), copy)


def maven() -> Path:
    return Path(shutil.which("mvn") or conda_package(_MAVEN, dependencies=False) / "bin/mvn")


def _pom(coordinates: tuple[str, ...]) -> bytes:
    project = _add(None, "project", modelVersion="4.0.0", groupId="local", artifactId="jars", version="1")
    dependencies = SubElement(project, "dependencies")
    for coordinate in coordinates:
        parts = coordinate.split(":")
        if not (3 <= len(parts) <= 5 and all(parts)):
            raise PerennialError(f"{coordinate!r} is not group:artifact:version[:type[:classifier]].")
        fields = dict(zip(("groupId", "artifactId", "version", "type", "classifier"), parts, strict=False))
        dependency = _add(dependencies, "dependency", **fields)
        if fields.get("type", "jar") != "jar":  # An archive brings its dependencies inside it.
            _add(SubElement(dependency, "exclusions"), "exclusion", groupId="*", artifactId="*")
    return bytes(ElementTree.tostring(project))


def _settings() -> bytes:
    """The user's settings, with the environment's proxies, which Maven would ignore."""
    file = Path.home() / ".m2/settings.xml"
    try:
        settings = ElementTree.parse(file).getroot() if file.exists() else Element("settings")
    except ElementTree.ParseError as error:
        raise PerennialError(f"{file} is not well-formed XML: {error}.") from None
    for element in settings.iter():  # Maven would refuse the prefixes that ElementTree writes.
        element.tag = element.tag.rpartition("}")[2]
    settings.attrib.clear()
    proxies = settings.find("proxies")
    _add_proxies(SubElement(settings, "proxies") if proxies is None else proxies)
    return bytes(ElementTree.tostring(settings))


def _add_proxies(proxies: Element) -> None:
    """Add them last: Maven takes the first that fits, so those in the user's settings win."""
    named = getproxies_environment()
    hosts = [host.removeprefix("*.").lstrip(".") for host in named.get("no", "").replace(",", " ").split()]
    for protocol in ("https", "http"):
        if not (address := named.get(protocol) or named.get("all")):
            continue
        try:
            url = urlsplit(address if "://" in address else f"http://{address}")
            port = url.port or 80
        except ValueError:
            raise PerennialError(f"{protocol.upper()}_PROXY is not a URL like http://host:3128.") from None
        _add(
            proxies,
            "proxy",
            id=f"environment-{protocol}",
            protocol=protocol,
            host=url.hostname or "",
            port=str(port),
            username=unquote(url.username or ""),
            password=unquote(url.password or ""),
            nonProxyHosts="|".join(f"{host}|*.{host}" for host in hosts),
        )


def _trust(project: Path) -> str:
    """Java ignores SSL_CERT_FILE, and a downloaded Java ignores the system's certificates too."""
    bundle = ca_bundle() or (None if installed_java() else ssl.get_default_verify_paths().cafile)
    if not bundle:
        return ""
    (project / "trust.jks").write_bytes(java_trust_store(Path(bundle)))
    return "-Djavax.net.ssl.trustStore=trust.jks"


def _add(parent: Element | None, tag: str, **fields: str) -> Element:
    element = Element(tag) if parent is None else SubElement(parent, tag)
    for name, text in fields.items():
        if text:
            SubElement(element, name).text = text
    return element
