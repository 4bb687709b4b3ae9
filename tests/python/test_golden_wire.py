"""C and Python read the same captures and must agree."""

import json
import subprocess
from dataclasses import replace

import pytest

import castsign as cs
from castsign import hases
from castsign.packets import read_capture
from castsign.wire import ETHERNET
from network.host import wait_for
from python.wire_cases import (
    CARRIERS,
    DEVICES,
    GOOSE,
    SIGNERS,
    cases,
    public_key,
    rule_options,
    trust_options,
)


def contents(items):
    """Each flow's payloads in order, with Ethernet's padding."""
    flows = {}
    for item in items:
        if not item.flow.carries_manifests:
            least = 46 if item.flow.kind == ETHERNET else 0
            flows.setdefault(item.flow, []).append(item.payload.ljust(least, b"\0"))
    return flows


def python_verify(wire, signer, datagrams):
    exports = [hases.Export(wire / f"{signer}.commitments")] if signer in DEVICES else []
    key = cs.load_key(wire / public_key(signer))
    return cs.verify(datagrams, [key], nat=signer == "nat", commitments=exports)


def assert_python_accepts(wire, signer, capture):
    plain = read_capture(wire / "plain.pcap", [GOOSE])
    if signer == "nat":
        plain = [cs.Datagram(flow.behind_nat(), payload) for flow, payload in plain]
    results = python_verify(wire, signer, read_capture(capture, [GOOSE]))
    assert [result.verdict for result in results] == ["verified"] * 12
    assert contents(results) == contents(plain)


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("signer", SIGNERS)
def test_both_give_back_every_payload(castsign, wire, tmp_path, signer, carrier):
    capture, clean = wire / f"{signer}-{carrier}.pcap", tmp_path / "clean.pcap"
    assert_python_accepts(wire, signer, capture)
    options = *trust_options(signer), *rule_options(signer)
    report = json.loads(
        castsign("verify", *options, "--json", capture, "-o", clean, cwd=wire).stdout
    )
    assert report["totals"]["verified"] == report["totals"]["received"] == 12
    assert contents(read_capture(clean, [GOOSE])) == contents(
        read_capture(wire / "plain.pcap", [GOOSE])
    )


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("signer", [name for name in SIGNERS if name not in DEVICES])
def test_python_verifies_what_this_build_signs(castsign, wire, tmp_path, signer, carrier):
    key, signed = public_key(signer).replace(".pub", ".key"), tmp_path / "signed.pcap"
    options = "--key", key, "--carry", carrier, *rule_options(signer)
    castsign("sign", *options, "plain.pcap", "-o", signed, cwd=wire)
    assert_python_accepts(wire, signer, signed)


@pytest.mark.parametrize("signer", SIGNERS)
def test_python_refuses_a_changed_signature(wire, signer):
    datagrams = read_capture(wire / f"{signer}-inline.pcap")
    flow = next(flow for flow, payload in datagrams if payload.startswith(b"ON"))
    data, proof = cs.read_trailer(flow, next(p for _, p in datagrams if p.startswith(b"ON")))

    def verdict(signature):
        trailer = cs.write_trailer(replace(proof, signature=bytes(signature)))
        return python_verify(wire, signer, [cs.Datagram(flow, data + trailer)])[0].verdict

    assert verdict(proof.signature) == "verified"
    assert verdict(proof.signature[:-1]) == "forged"
    for at in range(6, len(proof.signature), 23):
        changed = bytearray(proof.signature)
        changed[at] ^= 1
        assert verdict(changed) == "forged", at


@pytest.mark.parametrize(
    ("name", "verified"),
    [(f"accept/{name}", 3) for name in cases("accept")]
    + [(f"reject/{name}", 0) for name in cases("reject")],
)
def test_both_agree_on_the_corners(castsign, wire, name, verified):
    results = python_verify(wire, "ed25519", read_capture(wire / f"{name}.pcap"))
    assert [result.verdict for result in results].count("verified") == verified
    command = "verify", "--trust", "ed25519.pub", "--json", f"{name}.pcap"
    status = int(not verified or "bad-record" in name)
    totals = json.loads(castsign(*command, cwd=wire, status=status).stdout)["totals"]
    assert (totals["verified"], totals["received"]) == (verified, len(results))


def test_python_asks_an_oracle(castsign, wire, tmp_path):
    key, path = cs.load_key(wire / "fleet.pub"), tmp_path / "socket"
    command = [
        castsign.path,
        "oracle",
        "serve",
        "--master",
        wire / "fleet.master",
        "--listen",
        path,
    ]
    with subprocess.Popen(command) as oracle:
        try:
            wait_for(path.exists, "the oracle's socket")
            for device in DEVICES:
                datagrams = read_capture(wire / f"{device}-manifest.pcap")
                results = cs.verify(datagrams, [key], commitments=[hases.Oracle(path)])
                assert {(r.verdict, r.header.device.name) for r in results} == {
                    ("verified", device)
                }
                assert {r.verdict for r in cs.verify(datagrams, [key])} == {"unsigned"}
        finally:
            oracle.terminate()


def test_python_refuses_a_damaged_export(wire, tmp_path):
    damaged = bytearray((wire / "la-hases.commitments").read_bytes())
    damaged[100] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    with pytest.raises(cs.MalformedError, match="damaged"):
        hases.Export(tmp_path / "damaged")
