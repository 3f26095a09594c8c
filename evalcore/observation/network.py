"""Addresses and host names in the calls that use a socket."""

import re

from evalcore.observation.calls import Call
from evalcore.text import decode

# The quotes of these patterns cannot occur in a caller's own text, where strace escapes them.
_INTERNET = re.compile(r'sin6?_port=htons\((\d+)\), [^"{}]*(?:inet_addr\(|AF_INET6, )"([0-9a-f.:]+)"')
_UNIX = re.compile(r'sun_path=(@?)"')
_DNS_QUERY = re.compile(
    rb"..[\x00\x01].\x00\x01\x00\x00\x00\x00\x00[\x00\x01]([\x01-\x3f][^\x00]+)\x00..\x00\x01", re.S
)
_PROXY_REQUEST = re.compile(rb"(?:CONNECT |[A-Z]+ http://)([\w.:\[\]-]+)[ /]")


def addresses(call: Call) -> list[tuple[str, int]]:
    found = _INTERNET.findall(call.arguments)
    return [(host.removeprefix("::ffff:") if "." in host else f"[{host}]", int(port)) for port, host in found]


def unix_socket(call: Call) -> str | None:
    """A path, or a name that starts with `@`."""
    found = _UNIX.search(call.arguments) if call.name == "connect" else None
    return found[1] + call.strings[0] if found and call.strings else None


def names_asked_for(call: Call) -> list[tuple[str, str]]:
    """The hosts that a message asks a name server or a proxy for, and which of the two it asks."""
    names = []
    for message in call.buffers:
        if query := _DNS_QUERY.match(message):
            names.append((_dotted(query[1]), "DNS lookup"))
        elif request := _PROXY_REQUEST.match(message):
            names.append((request[1].decode(), "through a proxy"))
    return names


def _dotted(name: bytes) -> str:
    labels = []
    while name:
        labels.append(name[1 : 1 + name[0]])
        name = name[1 + name[0] :]
    return decode(b".".join(labels))
