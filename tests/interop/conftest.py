"""The outside programs that talk to Perennial here. Each is fetched if the machine lacks it."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from perennial.local.downloads import conda_package, java, maven_jars
from perennial.local.downloads.cache import cached
from perennial.local.downloads.jvm import _OPENJDK
from perennial.local.kafka import KAFKA_VERSION
from tests.deployment import Deployment


@pytest.fixture(scope="session")
def kcat():
    """The variables with which `kcat` can be run."""
    if shutil.which("kcat"):
        return {}
    assert shutil.which("apt-get"), "Install kcat. These tests can fetch it only through apt."
    root = cached("kcat from apt", _unpack_kcat)
    libraries = {str(library.parent) for library in root.rglob("lib*.so.*")}
    return {"PATH": f"{root}/usr/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": ":".join(libraries)}


def _unpack_kcat(root):
    """conda-forge has no kcat. Given folders of its own, apt fetches it and its libraries without root."""
    with TemporaryDirectory() as scratch:
        for folder in "lists", "archives":
            Path(scratch, folder, "partial").mkdir(parents=True)
        options = f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=1"
        apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
        subprocess.run([*apt, "update"])  # It fails if any source does, even one that we do not need.
        subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", "kcat"], check=True)
        for package in Path(scratch, "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


@pytest.fixture(scope="session")
def java_with_kafka():
    """The command that runs a Java source file, with Kafka's and Avro's own libraries."""
    program = java()
    if not program.with_name("javac").exists():
        program = conda_package(_OPENJDK) / "lib/jvm/bin/java"
    jars = maven_jars(f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}", "org.apache.avro:avro:1.12.0")
    return [program, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{jars}/*"]


@pytest.fixture
async def registered(tmp_path, kafka, redis_url, schema_registry):
    """A deployment that has a schema registry."""
    async with Deployment(tmp_path, kafka, redis_url, schema_registry=schema_registry) as deployment:
        yield deployment
