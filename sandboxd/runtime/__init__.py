"""One container on this machine: runc, CRIU, its disk, its cgroup, its network and its init."""
