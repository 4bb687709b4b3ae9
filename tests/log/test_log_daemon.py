"""`audit =` in castsignd, with live traffic."""

import json
import re
import signal

from network.daemon import sign, verify
from network.host import wait_for

PAYLOADS = [b"packet %d" % i for i in range(300)]


def audited(lab, host, rule):
    key = lab.key(f"{host.name}-audit", "--scheme", "core")
    log = lab.folder / f"{host.name}.log"
    return lab.daemon(host, rule, audit=log, audit_key=key.with_suffix(".key")), log


def verified(castsign, log):
    trust = log.with_name(f"{log.stem}-audit.pub")
    return json.loads(castsign("log", "verify", "--trust", trust, "--json", log).stdout)


def test_both_ends_log_the_same_roots(lab, castsign):
    sender, receiver = lab.pair()
    key = lab.key()
    signer, signed = audited(lab, sender, sign(key))
    verifier, accepted = audited(lab, receiver, verify(key))
    sink = receiver.sink()
    sender.source().send(PAYLOADS)
    assert sink.take(len(PAYLOADS)) == PAYLOADS
    verifier.reload(verify(key, action="monitor"))
    receiver.tc("qdisc del dev eth0 clsact")
    wait_for(lambda: "alarm: eth0" in accepted.read_text(), "the alarm")
    assert verified(castsign, accepted)["being_written"]
    assert verifier.status()["daemon"]["audit"]["dropped"] == 0
    signer.stop()
    verifier.stop()

    blocks = [re.findall(r"leaves=(\d+) root=(\w{64})", x.read_text()) for x in (signed, accepted)]
    assert sorted(blocks[0]) == sorted(blocks[1])
    assert sum(int(leaves) for leaves, _ in blocks[0]) == len(PAYLOADS)
    for said in ("started", "trusts key=", "action=enforce", "action=monitor", "stopped"):
        assert said in accepted.read_text()
    for log in (signed, accepted):
        report = verified(castsign, log)
        assert report["closed"]
        assert report["sealed_lines"] == log.read_text().count("\n")


def test_traffic_flows_while_the_log_fails_and_it_survives_a_kill(lab, castsign):
    sender, receiver = lab.pair()
    key = lab.key()
    lab.daemon(sender, sign(key))
    verifier, log = audited(lab, receiver, verify(key))
    wait_for(lambda: verified(castsign, log)["sealed_lines"], "the first seal")
    sink, source = receiver.sink(), sender.source()
    audit_key, away = lab.folder / "receiver-audit.key", lab.folder / "away"
    audit_key.rename(away)
    verifier.reload()
    wait_for(lambda: verifier.status()["daemon"]["audit"]["failing"], "the failure")
    source.send(PAYLOADS)
    assert sink.take(len(PAYLOADS)) == PAYLOADS
    away.rename(audit_key)
    wait_for(lambda: "block accepted" in log.read_text(), "the lines that waited")

    verifier.stop(signal.SIGKILL)
    assert not verified(castsign, log)["closed"]
    verifier.start()
    verifier.stop()
    assert verified(castsign, log)["closed"]
