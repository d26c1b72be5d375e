"""Tell which nodes of a Ray cluster can use this process's address of the Prefect API."""

import ipaddress
import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import psutil


def can_reach_api(node: Mapping[str, Any], api_url: str | None) -> bool:
    """Whether `api_url` means the same server on a node, given as an entry of `ray.nodes()`.

    A loopback address does only on this machine. With no URL, Prefect runs a server on loopback.
    """
    is_private = api_url is None or _is_loopback(urlsplit(api_url).hostname or "")
    return not is_private or _is_this_machine(node)


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None)
    except OSError:
        return False  # Only a proxy knows it.
    addresses = [ipaddress.ip_address(socket_address[0]) for *_, socket_address in found]
    return any(address.is_loopback or address.is_unspecified for address in addresses)


def _is_this_machine(node: Mapping[str, Any]) -> bool:
    """The name alone will not do, since containers may share it, and nor will a private address."""
    own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    return node["NodeManagerHostname"] == socket.gethostname() and node["NodeManagerAddress"] in own
