"""Key files, and what a key may sign for."""

import base64
import difflib
import fnmatch
import ipaddress
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from . import ed25519, effs, hases, uov
from .tree import tagged_hash
from .wire import ETHERNET, HASES, SCHEMES, Flow, Header

KEY_FILE_MAX = 1 << 20
_LIMITS = "scope", "not-before", "not-after"  # to skip a misspelt one would lift it


class KeyFileError(ValueError):
    """A key file that cannot be used."""


@dataclass(frozen=True)
class Match:
    """ADDR[/LEN][:PORT[-PORT]], or ether:TYPE."""

    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None
    ports: range

    @classmethod
    def parse(cls, text: str) -> "Match":
        if text.lower().startswith("ether:"):
            ethertype = int(text[6:], 16)
            return cls(None, range(ethertype, ethertype + 1))
        found = re.fullmatch(r"(\[[^]]+\](?:/\d+)?|[\d./]+)(?::(\d+)(?:-(\d+))?)?", text)
        if not found:
            raise ValueError(f"{text!r} is not ADDR[/LEN][:PORT[-PORT]] or ether:TYPE")
        address, first, last = found.groups()
        network = ipaddress.ip_network(re.sub(r"[][]", "", address), strict=False)
        return cls(network, range(int(first or 0), int(last or first or 65535) + 1))

    def covers(self, kind: int, address: bytes, port: int) -> bool:
        if self.network is None:
            return kind == ETHERNET and port in self.ports
        same_family = kind == self.network.version and bool(address)
        return same_family and ipaddress.ip_address(address) in self.network and port in self.ports


@dataclass(frozen=True)
class Scope:
    source: Match | None = None
    destination: Match | None = None
    device: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Scope":
        parts = dict(word.partition("=")[::2] for word in text.replace(",", " ").split())
        if not parts or not parts.keys() <= {"source", "destination", "device"}:
            raise ValueError(f"{text!r} is not a scope")
        ends = (
            Match.parse(parts[end]) if end in parts else None for end in ("source", "destination")
        )
        return cls(next(ends), next(ends), parts.get("device"))

    def covers(self, header: Header, flow: Flow) -> bool:
        source = flow.kind, flow.source, flow.source_port
        destination = flow.kind, flow.destination, flow.destination_port
        device = header.device.name if header.device else ""
        return (
            (not self.source or self.source.covers(*source))
            and (not self.destination or self.destination.covers(*destination))
            and (not self.device or fnmatch.fnmatchcase(device, self.device))
        )


@dataclass(frozen=True)
class Key:
    scheme: str
    public: bytes = field(repr=False)
    secret: bytes | None = field(default=None, repr=False)
    name: str = ""
    not_before: int | None = None  # UTC nanoseconds
    not_after: int | None = None
    scopes: tuple[Scope, ...] = ()

    @classmethod
    def from_seed(cls, seed: bytes) -> "Key":
        """The Ed25519 key of a 32-byte seed."""
        return cls("ed25519", ed25519.public_key(seed), seed)

    @property
    def id(self) -> bytes:
        return tagged_hash(0x05, bytes([len(self.scheme)]), self.scheme.encode(), self.public)[:16]

    @property
    def scheme_id(self) -> int:
        return {name: number for number, name in SCHEMES.items()}[self.scheme]

    def covers(self, header: Header, flow: Flow) -> bool:
        """Whether this is the header's key, in date at its time and in scope for the flow."""
        time = header.time
        return (
            header.key_id == self.id
            and self.scheme == ("fleet" if header.scheme in HASES else SCHEMES[header.scheme])
            and (time is None or (self.not_before or 0) <= time <= (self.not_after or time))
            and (not self.scopes or any(scope.covers(header, flow) for scope in self.scopes))
        )

    def sign(self, message: bytes) -> bytes:
        if self.secret is None or self.scheme != "ed25519":
            raise ValueError("signing needs a secret ed25519 key")
        return ed25519.sign(self.secret, message)

    def verify(
        self,
        header: Header,
        message: bytes,
        signature: bytes,
        commitments: Iterable[hases.Source] = (),
    ) -> bool:
        """A fleet's key raises NoCommitmentsError if `commitments` has no answer."""
        match self.scheme:
            case "ed25519":
                return ed25519.verify(self.public, message, signature)
            case "effs":
                return effs.verify(self.public, self.id, message, signature)
            case "uov":
                return uov.verify(self.public, message, signature)
            case "fleet":
                return hases.verify(self.public, header, message, signature, commitments)
        raise ValueError(f"a key of the scheme {self.scheme!r} verifies no blocks")


def _read_fields(text: str) -> dict[str, list[str]]:
    lines = (line.strip() for line in text.splitlines())
    first, *rest = [line for line in lines if line and not line.startswith("#")] or [""]
    if first.lower() not in ("castsign public key 1", "castsign secret key 1"):
        raise ValueError("not a castsign key file of version 1")
    fields: dict[str, list[str]] = defaultdict(list)
    for line in rest:
        name, colon, value = line.partition(":")
        if not colon or name.startswith("!"):
            raise ValueError("a line is not `field: value`, or has an unknown critical field")
        name = name.strip().lower().replace("_", "-")
        if name not in _LIMITS and (meant := difflib.get_close_matches(name, _LIMITS, cutoff=0.8)):
            raise ValueError(f"unknown field {name!r}; is it {meant[0]!r}?")
        fields[name].append(value.strip())
    return fields


def _utc(values: list[str]) -> int | None:
    if not values:
        return None
    time = datetime.fromisoformat(values[0])
    return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp()) * 10**9


def _parse_key(text: str) -> Key:
    fields = _read_fields(text)
    public, secret = (base64.b64decode("".join(fields[part])) for part in ("public", "secret"))
    key = Key(
        scheme="".join(fields["scheme"]).lower(),
        public=public,
        secret=secret or None,
        name="".join(fields["name"]),
        not_before=_utc(fields["not-before"]),
        not_after=_utc(fields["not-after"]),
        scopes=tuple(map(Scope.parse, fields["scope"])),
    )
    if "".join(fields["id"]).lower() != key.id.hex():
        raise ValueError("the id does not match the key")
    return key


def load_key(path: str | os.PathLike[str]) -> Key:
    """Reads NAME.pub or NAME.key."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(KEY_FILE_MAX + 1)
        if len(data) > KEY_FILE_MAX:
            raise ValueError(f"larger than {KEY_FILE_MAX} bytes")
        return _parse_key(data.decode("utf-8-sig"))
    except ValueError as error:
        raise KeyFileError(f"{path}: {error}") from error
