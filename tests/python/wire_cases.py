"""What the tests know about tests/golden/wire."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "golden" / "wire"
DEVICES = ["pq-hases", "la-hases", "hy-hases"]
SIGNERS = ["ed25519", "effs", "effs-levels", "uov", "nat", *DEVICES]
CARRIERS = ["manifest", "inline"]
GOOSE = 0x88B8
MATCHES = ["--match", "239.1.1.0/24", "--match", "[ff15::1]", "--match", "ether:0x88b8"]


def public_key(signer: str) -> str:
    return (
        "fleet.pub" if signer in DEVICES else "ed25519.pub" if signer == "nat" else f"{signer}.pub"
    )


def trust_options(signer: str) -> list[str]:
    commitments = ["--commitments", f"{signer}.commitments"] if signer in DEVICES else []
    return ["--trust", public_key(signer), *commitments]


def rule_options(signer: str) -> list[str]:
    return [*MATCHES, *(["--nat"] if signer == "nat" else [])]


def cases(folder: str) -> list[str]:
    names = sorted(path.stem for path in (FOLDER / folder).glob("*.pcap"))
    assert names
    return names
