"""Live flows from devices: through the daemon, and through send and recv."""

import json
import signal
import subprocess

import pytest

from network.daemon import sign, verify
from network.host import GROUP, PATIENCE, PORT, wait_for

from .fleet import SCHEMES


def numbered(count, start=0):
    return [b"reading %d" % index for index in range(start, start + count)]


@pytest.mark.parametrize("carry", ["manifest", "inline"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_flow_verifies_and_names_its_device(lab, fleet, scheme, carry):
    sender, receiver = lab.pair()
    lab.daemon(sender, sign(fleet.enroll("pump-1", scheme), carry=carry))
    verifier = lab.daemon(receiver, verify(fleet.stem, oracle=fleet.oracle().address))
    sink, payloads = receiver.sink(), numbered(300)
    sender.source().send(payloads)
    assert sink.take(len(payloads)) == payloads
    assert verifier.verdicts(len(payloads)) == {"verified": len(payloads)}
    assert [flow["device"] for flow in verifier.status()["flows"]] == ["pump-1"]
    assert "pump-1" in verifier.table()


def test_fail_over_outage_and_recovery_over_tls(lab, fleet):
    sender, receiver, server = lab.lan("sender", "receiver", "server")
    client = lab.key("gateway")
    addresses = [f"{server.address}:{port}" for port in (7001, 7002, 7003)]

    def start(address):
        return fleet.oracle("--clients", f"{client}.pub", listen=address, host=server)

    oracles = [start(address) for address in addresses]
    lab.daemon(sender, sign(fleet.enroll("pump-1", "hy-hases")))
    rule = verify(fleet.stem, oracle=addresses, oracle_key=f"{client}.key", hold="3s")
    verifier = lab.daemon(receiver, rule)
    sink, source = receiver.sink(), sender.source()

    def delivered(payloads):
        source.send(payloads, rate=1000)
        return sink.take(len(payloads)) == payloads

    assert delivered(numbered(50))
    oracles[0].stop(signal.SIGKILL)
    assert delivered(numbered(50, 50))
    oracles[1].process.send_signal(signal.SIGSTOP)
    assert delivered(numbered(50, 100))
    assert verifier.settled(150)["oracle_failures"] == 0

    oracles[1].stop(signal.SIGKILL)
    oracles[2].stop()
    source.send(numbered(10, 150))
    assert verifier.verdicts(160) == {"verified": 150, "unsigned": 10}
    assert verifier.settled(160)["oracle_failures"] > 0
    verifier.wait_for_log("no oracle answers")
    assert sink.take() == []

    start(addresses[0])
    assert delivered(numbered(50, 160))


def test_a_signer_keeps_its_key_across_reloads_and_kills(castsign, lab, fleet):
    sender, receiver = lab.pair()
    key = fleet.enroll("pump-1")
    signer = lab.daemon(sender, sign(key))
    trusted = fleet.folder / "trusted"
    trusted.mkdir()
    (trusted / "plant.pub").write_bytes(fleet.public.read_bytes())
    verifier = lab.daemon(receiver, verify(trusted, oracle=fleet.oracle().address))
    source = sender.source()

    def restart(how):
        signer.stop(how)
        signer.start()

    steps = signer.reload, lambda: restart(signal.SIGKILL), lambda: restart(signal.SIGTERM)
    for done, step in enumerate((*steps, verifier.reload), 1):
        step()
        source.send(numbered(20, 20 * done))
        assert verifier.verdicts(20 * done) == {"verified": 20 * done}
    assert "epoch" not in verifier.log
    with sender.entered():
        assert "in use" in castsign("send", "--key", key, f"{GROUP}:{PORT}", status=2).stderr

    fleet.run("fleet", "revoke", "--trust", trusted, "pump-1")
    verifier.reload()
    source.send(numbered(5))
    assert verifier.verdicts(85) == {"verified": 80, "unknown_key": 5}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_send_and_recv(lab, fleet, scheme):
    sender, receiver = lab.pair()
    key, place = fleet.enroll("pump-1", scheme), f"{GROUP}:{PORT}"
    options = "--oracle", fleet.oracle().address, "--json", "--count", 3, "--hold", "3s"
    command = lab.castsign, "recv", "--trust", fleet.public, *options, place
    process = receiver.spawn(*command, stdout=subprocess.PIPE)
    wait_for(lambda: GROUP in receiver.ip("maddress show"), "recv to join")
    sender.run(lab.castsign, "send", "--key", key, place, feed="one\ntwo\nthree\n")
    lines = [json.loads(line) for line in process.communicate(timeout=PATIENCE)[0].splitlines()]
    assert process.returncode == 0
    assert [(line["verdict"], line["device"]) for line in lines] == [("verified", "pump-1")] * 3


@pytest.mark.parametrize("source", ["commitments", "oracle"])
def test_queries_that_are_open_at_a_reload_are_answered(lab, fleet, source):
    sender, receiver = lab.pair()
    lab.daemon(sender, sign(fleet.enroll("pump-1", "la-hases")))
    fleet.run("oracle", "export", "--epochs", "0-99", "pump-1", "-o", "pump-1.commitments")
    after = fleet.oracle().address if source == "oracle" else fleet.folder / "pump-1.commitments"
    hung = fleet.oracle()
    verifier = lab.daemon(receiver, verify(fleet.stem, oracle=hung.address, hold="5s"))
    sink, out = receiver.sink(), sender.source()
    out.send(numbered(1))
    assert sink.take(1) == numbered(1)

    descriptors = verifier.descriptors()
    hung.process.send_signal(signal.SIGSTOP)
    proofs = verifier.status()["totals"]["proofs"]
    out.send(numbered(1, 1))
    verifier.wait_for_total("proofs", proofs + 2)
    verifier.reload(verify(fleet.stem, hold="5s", **{source: after}))
    assert verifier.verdicts(2) == {"verified": 2}
    assert sink.take(1) == numbered(1, 1)
    wait_for(lambda: verifier.descriptors() <= descriptors, "the old connection to close")
