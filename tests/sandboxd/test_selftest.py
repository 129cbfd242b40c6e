import errno
import json
import re
import socket
from pathlib import Path

import pytest
import yaml

from perennial.local.server import free_port
from sandboxd import Full
from sandboxd.runtime import kernel, linux
from sandboxd.runtime.container import Container
from sandboxd.runtime.machine import Machine
from sandboxd.runtime.selftest import self_test
from sandboxd.settings import Settings
from sandboxd.storage.cache import Cache
from sandboxd.storage.chunks import Chunks
from sandboxd.storage.store import Store
from tests.hosts import Daemon, Router
from tests.sandboxd.pods import TOOLS, pod
from tests.waiting import until, until_sync

CHECKOUT = Path(__file__).parents[2]
IN_KATAS_GUEST = {"USER_NS", "PID_NS", "NET_NS", "SECCOMP_FILTER", "OVERLAY_FS", "EXT4_FS", "BLK_DEV_LOOP"}
# It hides some options from the probes. CRIU fails too, as it does under any filter.
HIDES_SOCKETS = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {
            "names": ["socket"],
            "action": "SCMP_ACT_ERRNO",
            "errnoRet": errno.EPROTONOSUPPORT,
            "args": [
                {"index": 0, "value": socket.AF_NETLINK, "op": "SCMP_CMP_EQ"},
                {"index": 2, "value": 4, "op": "SCMP_CMP_EQ"},  # NETLINK_SOCK_DIAG
            ],
        }
    ],
}
# sandbox_store installs the tools.
needs_tools = pytest.mark.usefixtures("sandbox_store")


@needs_tools
def test_a_fit_host_passes_and_nothing_is_left_of_the_test(tmp_path):
    with Machine.open(Settings(home=tmp_path, tools=TOOLS)) as machine:
        cache = Cache(Chunks(store := Store(str(tmp_path / "store"))), machine.folder / "cache")
        assert self_test(machine, cache) is None
        left = [*machine.folder.glob("containers/*"), *machine.folder.glob("cache/*/*")]
        assert (left, store.list("chunks")) == ([], {})


@needs_tools
def test_removing_a_container_spares_what_a_killed_criu_has_left_mounted_in_it(tmp_path):
    (cgroups := tmp_path / "cgroups").mkdir()  # It stands for the machine's.
    (cgroups / "another").mkdir()
    with Machine.open(Settings(home=tmp_path / "home", tools=TOOLS)) as machine:
        cache = Cache(Chunks(Store(str(tmp_path / "store"))), machine.folder / "cache")
        container = Container.blank(machine, cache, 16 << 20)
        (yard := machine.containers / container.id / "work/.criu.cgyard.a1B2c3").mkdir()
        linux.mount("none", yard, "tmpfs")
        (yard / "memory").mkdir()
        linux.mount(cgroups, yard / "memory", flags=linux.MS_BIND)
        container.destroy()
        assert ([*machine.containers.iterdir()], (cgroups / "another").exists()) == ([], True)


@needs_tools
def test_under_a_filter_that_hides_sockets_doctor_names_the_options_and_what_criu_said(tmp_path):
    with pod(tmp_path, "doctor", "--json", seccomp=HIDES_SOCKETS) as host:
        assert host.process.wait(600) == 1, host.output
    [failed] = [each for each in map(json.loads, host.output.splitlines()) if each["verdict"] == "fail"]
    named = "CONFIG_UNIX_DIAG, CONFIG_INET_DIAG, CONFIG_INET_UDP_DIAG, CONFIG_NETLINK_DIAG"
    has_config = Path("/proc/config.gz").exists()
    lack = f"was built with {named}, but sandboxd cannot" if has_config else f"lacks {named}."
    assert failed["detail"].startswith(f"The kernel {lack}")
    assert "could not be checkpointed and restored: CRIU cannot dump" in failed["detail"]


async def test_a_pool_of_unfit_hosts_names_the_option_and_refuses_at_once(sandbox_store, tmp_path):
    async def problem():
        return (await client.pool()).problem

    port, token = free_port(), "the-token-of-them-both"
    env = f"SANDBOXD_PORT={port}", f"SANDBOXD_TOKEN={token}", "SANDBOXD_SELF_TEST=true"
    router = Router(tmp_path, sandbox_store, token, [f"http://127.0.0.1:{port}"]).start()
    try:
        with pod(tmp_path, "serve", env=env, seccomp=HIDES_SOCKETS):
            async with router.client() as client:
                assert "CONFIG_UNIX_DIAG" in await until(problem, 300)
                with pytest.raises(Full, match="CONFIG_UNIX_DIAG"):
                    await client.create("base")
    finally:
        router.stop()


def test_the_fragment_adds_just_what_is_probed_for_and_kata_lacks():
    fragment = re.findall(
        r"^CONFIG_(\w+)=y$", (CHECKOUT / "helm/kata/sandboxd.conf").read_text(), re.MULTILINE
    )
    probed = {*kernel.REQUIRED, *kernel.OPTIONAL}
    assert set(fragment) == probed - IN_KATAS_GUEST | {"IKCONFIG", "IKCONFIG_PROC"}
    manual = (CHECKOUT / "docs/kubernetes/kata.md").read_text()
    assert [name for name in probed if f"`{name}`" not in manual] == []


def test_the_runtime_class_has_the_handler_that_kata_deploy_makes():
    [(name, runtime)] = yaml.safe_load((CHECKOUT / "helm/kata/values.yaml").read_text())["customRuntimes"][
        "runtimes"
    ].items()
    runtime_class = yaml.safe_load(runtime["runtimeClass"])
    assert runtime_class["handler"] == runtime_class["metadata"]["name"] == f"kata-{name}"


def test_a_host_that_is_stopped_during_the_self_test_leaves_nothing(tmp_path, sandbox_store):
    host = Daemon(tmp_path, sandbox_store, SANDBOXD_SELF_TEST="true")
    host.launch()
    until_sync(lambda: any(tmp_path.glob("state/containers/*")), 60)
    host.process.terminate()

    assert host.process.wait(60) == 0, host.log
    assert host.leftovers() == []
