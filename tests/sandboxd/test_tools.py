import os
import tarfile

import pytest

from sandboxd import SandboxError
from sandboxd.runtime.install import install
from sandboxd.runtime.tools import Tools


def test_a_python_that_cannot_unpack_safely_is_named(monkeypatch, tmp_path):
    monkeypatch.delattr(tarfile, "data_filter", raising=False)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert "Python 3.11.4" in Tools(tmp_path).missing()
    with pytest.raises(SandboxError, match=r"Python 3\.11\.4"):
        install(Tools(tmp_path), None, print)
