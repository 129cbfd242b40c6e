"""A real llama.cpp server. Its tests are collected only with PERENNIAL_TEST_LLAMA=1: set-up takes 8 GB."""

import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from perennial.local.downloads import conda_package
from perennial.local.downloads.cache import cached
from perennial.local.process import Process
from tests.waiting import until_sync

collect_ignore_glob = [] if os.environ.get("PERENNIAL_TEST_LLAMA") == "1" else ["test_*.py"]

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CONVERTER = ["gguf==0.19.0", "huggingface_hub==2.8.0", "numpy==2.4.6", "safetensors==0.8.0"]


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The server's base URL. Its key is "llama-key"."""
    program = conda_package("llama.cpp ==9222 cpu*") / "bin/llama-server"
    weights = cached(MODEL, _convert) / "model.gguf"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --api-key llama-key --ctx-size 1024 --parallel 1"
    command = [
        program,
        "--model",
        weights,
        *options.split(),
        "--jinja",
        "--chat-template-file",
        HERE / "template.jinja",
    ]
    log = tmp_path_factory.mktemp("llama") / "log"
    with Process(command, log=log) as server:
        until_sync(lambda: not server.alive or _healthy(port), timeout=300)
        assert server.alive, log.read_text()
        yield f"http://127.0.0.1:{port}/v1"


def _convert(folder):
    with TemporaryDirectory() as scratch:
        python = Path(scratch, "bin/python")
        subprocess.run([sys.executable, "-m", "venv", scratch], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *CONVERTER], check=True)
        subprocess.run([python, HERE / "convert.py", MODEL, folder / "model.gguf"], check=True)


def _healthy(port):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
    except OSError:
        return False
    return True
