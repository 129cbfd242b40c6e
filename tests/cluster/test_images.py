"""scripts/images, but for the build itself, which the other tests' release is made from."""

import os
import subprocess

import pytest

from tests.cluster.images import ROOT


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["perennial-hosts"], "perennial-hosts is not an option, an image or a folder"),
        (["--tag"], "--tag needs a value"),
        (["--engine", "no-such-engine"], "needs no-such-engine, which is not installed"),
    ],
)
def test_a_wrong_argument_is_named(arguments, said):
    done = subprocess.run([ROOT / "scripts/images", *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode and said in done.stderr


@pytest.mark.root
def test_a_build_step_gets_the_users_mirrors_as_they_are_and_leaves_none_behind(tmp_path):
    index = "https://me:it's-$ecret@mirror.invalid/simple"
    (tmp_path / ".condarc").write_bytes(condarc := b"channel_alias: https://mirror.invalid/conda\r\n")
    (tmp_path / "ca.pem").write_text("An authority\n")
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PIP_INDEX_URL": index,
        "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
        "DEBIAN_MIRROR": "http://mirror.invalid/debian",
    }
    secret = subprocess.run([ROOT / "helm/images/mirrors"], env=env, capture_output=True, check=True).stdout
    step = b"""
        echo "$UV_DEFAULT_INDEX"; cat ~/.condarc "$PIP_CERT"
        apt-get indextargets --no-release-info --format '$(REPO_URI)' | sort -u
        exit 3
    """
    builder = 'mount -t tmpfs tmpfs /dev/shm && sh -e; echo "status $?"; ls -A /dev/shm'
    seen = subprocess.run(
        ["unshare", "--mount", "sh", "-c", builder], input=secret + step, capture_output=True, check=True
    ).stdout
    assert (
        seen == f"{index}\n".encode() + condarc + b"An authority\nhttp://mirror.invalid/debian/\nstatus 3\n"
    )
