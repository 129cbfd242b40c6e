import os

import pytest

from sandboxd import Client, Conflict, SandboxError

PROBES = """
import ctypes, errno, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def refused(result):
    return result < 0 and ctypes.get_errno() == errno.ENOSYS
print(refused(libc.unshare(0x10000000)), refused(libc.mount(b"x", b"/tmp", b"tmpfs", 0, None)),
      refused(libc.syscall(425, 1, None)), refused(libc.socket(socket.AF_VSOCK, 1, 0)), socket.if_nameindex())
"""


@pytest.mark.parametrize("restored", [False, True])
async def test_a_sandbox_is_no_user_of_the_host_and_has_few_powers(sandboxes, restored):
    box = await sandboxes.create("base")
    if restored:
        await box.suspend()
    assert (await box.run(["python", "-c", PROBES])).text == "True True True True [(1, 'lo')]\n"
    status = (await box.run("cat /proc/self/uid_map /proc/self/status")).text.split()
    assert status[:3] == ["0", "1000000000", "65536"]
    assert int(status[status.index("CapBnd:") + 1], 16).bit_count() == 9
    assert status[status.index("NoNewPrivs:") + 1] == "1"


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        ("bomb() { bomb | bomb & }; bomb; while :; do :; done", "processes"),
        ("tail /dev/zero", "memory"),
        ("cat /dev/urandom > filler", "disk"),
    ],
)
async def test_only_the_sandbox_suffers_and_its_caller_is_told_which_limit_it_hit(
    sandboxes, box, script, limit
):
    greedy = await sandboxes.create(
        "tiny", limits={"processes": 40, "memory": "64MiB", "disk": "32MiB", "cpus": 0.5}
    )
    command = await greedy.start(script, timeout=3 if limit == "processes" else 60)
    assert (await box.run("head -c 50000000 /dev/zero > file && echo fine")).text == "fine\n"
    assert (await command.result()).limit == limit
    after = await greedy.run("rm -f filler; echo recovered")
    assert (after.text, after.limit, (await greedy.describe()).incarnation) == ("recovered\n", None, 1)


async def test_a_file_keeps_its_content_when_the_new_one_does_not_fit(sandboxes):
    box = await sandboxes.create("tiny", limits={"disk": "16MiB"})
    await box.write("filler", os.urandom(10 << 20))
    await box.write("file", "precious")
    with pytest.raises(Conflict, match="limit of disk"):
        await box.write("file", bytes(10 << 20))
    assert await box.read("file") == b"precious"


async def test_the_processor_is_limited(sandboxes):
    box = await sandboxes.create("tiny", limits={"cpus": 0.1})
    used = (await box.run("timeout 2 sh -c 'while :; do :; done'; times")).text.splitlines()[-1]
    assert float(used.split()[0].removeprefix("0m").removesuffix("s")) < 0.5


async def test_every_route_but_the_health_check_needs_the_token(daemon, http):
    async with http.get(
        f"{daemon.url}/openapi.json", headers={"Authorization": f"Bearer {daemon.token}"}
    ) as response:
        paths = (await response.json())["paths"]
    assert len(paths) > 20
    for path, methods in paths.items():
        for method in methods:
            async with http.request(method, daemon.url + path) as response:
                assert response.status == 401
    async with http.get(f"{daemon.url}/healthz") as response:
        assert response.status == 200
    async with Client(daemon.url, "wrong") as client:
        with pytest.raises(SandboxError, match="token is missing or wrong"):
            await client.sandboxes()
    assert daemon.token not in daemon.log
