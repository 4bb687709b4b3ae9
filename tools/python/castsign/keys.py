"""A key: what it signs, and what it verifies."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from . import ed25519, effs, hases, uov
from .scope import Scope
from .tree import tagged_hash
from .wire import HASES, SCHEMES, Flow, Header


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
        family = b"fleet" if self.scheme.endswith("-hases") else self.scheme.encode()
        return tagged_hash(0x05, bytes([len(family)]), family, self.public)[:16]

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
