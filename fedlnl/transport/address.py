"""A server's address, as users type it."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from common.errors import InputError


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError):
            parts = urlsplit("//" + text.strip().removeprefix("https://").removesuffix("/"))
            host = (parts.hostname or "").encode("idna").decode()
            if re.fullmatch(r"[\w.:-]+", host) and parts.port and not (parts.path or parts.username):
                return cls(host, parts.port)
        raise InputError(f'"{text}" is not an address. Write HOST:PORT, such as fl.example.org:8443.')

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    def to_listen_on(self) -> "Address":
        """Every interface, as the public name may be a router's; but a loopback address stays private."""
        if self.host == "localhost":
            return Address("127.0.0.1", self.port)
        if self.ip and self.ip.is_loopback:
            return self
        return Address("::" if ":" in self.host else "0.0.0.0", self.port)
