"""An egress list, and whether it lets a sandbox reach a host."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

Address = IPv4Address | IPv6Address

PUBLIC = "public"
_WEB_PORTS = (80, 443)
_NAME = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9-]*")
_GLOBAL_V6, _NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")
_INNER_V4 = [
    ip_network(each)
    for each in (
        *("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "192.0.0.0/24", "198.18.0.0/15"),
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
    )
]


class Rule(NamedTuple):
    target: str | IPv4Network | IPv6Network
    ports: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "Rule":
        host, ports = text.strip().lower(), tuple(_WEB_PORTS)
        if found := re.fullmatch(r"(\[.*\]|[^:]*):(\d{1,5})", host):
            host, ports = found[1], (int(found[2]),)
        try:
            return cls(host if _NAME.fullmatch(host) else ip_network(host.strip("[]")), ports)
        except ValueError:
            raise ValueError(
                f"{text[:100]!r} is not a destination. Write example.com, *.example.com, an address, a range such "
                f"as 10.0.0.0/8, or {PUBLIC}; add :port for a port other than 80 and 443"
            ) from None


class Destinations:
    def __init__(self, rules: Iterable[str]) -> None:
        self.rules = tuple(rules)
        self._rules = [Rule.parse(rule) for rule in self.rules]

    def lists_name(self, host: str, port: int) -> bool:
        """Only a listed name is resolved, since a query could itself carry data out."""
        return any(
            target in (PUBLIC, host) or (target.startswith("*.") and host.endswith(target[1:]))
            for target, ports in self._rules
            if isinstance(target, str) and port in ports
        )

    def allows(self, host: str, address: Address, port: int) -> bool:
        """`address` is what `host` has resolved to. One that is not public must itself be listed."""
        address = _unwrapped(address)
        if any(not isinstance(to, str) and address in to and port in ports for to, ports in self._rules):
            return True
        return is_public(address) and self.lists_name(host, port)


def is_public(address: Address) -> bool:
    if isinstance(address := _unwrapped(address), IPv6Address):
        return address in _GLOBAL_V6 and not address.teredo
    return not any(address in network for network in _INNER_V4)


def _unwrapped(address: Address) -> Address:
    if isinstance(address, IPv4Address):
        return address
    return (
        ip_address(address.packed[-4:])
        if address in _NAT64
        else address.ipv4_mapped or address.sixtofour or address
    )
