"""Verifiers fail closed, signers and monitors fail open, and the filters stay where they belong."""

import json
import signal
import subprocess
import time
from itertools import count, cycle, islice, repeat

import pytest

from .daemon import CAPABILITIES, sign, verify
from .host import PATIENCE, wait_for
from .traffic import meanwhile, numbered, udp_port


def filters(host, direction="ingress", interface="eth0"):
    """(priority, name) of each tc filter."""
    listed = json.loads(host.tc(f"-json filter show dev {interface} {direction}") or "[]")
    return sorted(
        (each["pref"], each["options"].get("prog", {}).get("name", "foreign")[:8])
        for each in listed
        if "options" in each
    )


def add_foreign_filter(host, priority, verdict="continue", handle=1):
    """A classic BPF program that gives every packet one verdict."""
    code = {"continue": 0xFFFFFFFF, "pass": 0}[verdict]
    place = f"dev eth0 ingress pref {priority} handle {handle} protocol all"
    host.run("tc", "filter", "add", *place.split(), "bpf", "da", "bytecode", f"1,6 0 0 {code},")


def assert_protected(site):
    sink, payloads = site.receiver.sink(), numbered(20)
    site.stranger.source().send([b"junk"] * 20)
    site.sender.source().send(payloads)
    assert sink.take(20) == payloads


def test_fifty_kills_hangs_and_restarts_let_nothing_through(site, carry):
    site.sender.offload(tx=False)
    site.protect(carry)
    verifier, sink = site.verifier, site.receiver.sink()
    tape, player = site.sender.frame_sink(), site.stranger.frame_source()
    authentic = (b"authentic %d" % number for number in islice(count(), 500000))
    recorded, delivered = {}, []

    with (
        meanwhile(site.sender.source(), authentic, rate=500),
        meanwhile(site.stranger.source(), repeat(b"junk", 2000000), rate=2000),
    ):
        for round_, fault in enumerate(islice(cycle(["kill", "hang", "stop", "both"]), 50)):
            if round_ % 8 == 0:  # outlast the floor, so that there is something to replay
                delivered += sink.take(quiet=0)
                delivered += sink.take(20, quiet=0)
            if fault in ("hang", "both"):
                verifier.process.send_signal(signal.SIGSTOP)
                time.sleep(0.05)
            if fault == "hang":
                verifier.process.send_signal(signal.SIGCONT)
            else:
                verifier.stop(signal.SIGTERM if fault == "stop" else signal.SIGKILL)
                player.send(list(recorded)[-50:], rate=20000)
                verifier.start()
            own = bytes.fromhex(site.sender.mac.replace(":", ""))
            recorded |= {f: None for f in tape.take(quiet=0) if f[6:12] == own and udp_port(f)}
            player.send(list(recorded)[-300:], rate=20000)
    player.send(recorded, rate=20000)
    verifier.settled(1)
    delivered += sink.take()

    assert len(delivered) >= 140
    assert all(payload.startswith(b"authentic") for payload in delivered)
    assert len(set(delivered)) == len(delivered)


def test_sigterm_leaves_the_filter_closed_until_detach(site):
    verifier, sink = site.start_verifier(), site.receiver.sink()
    verifier.stop(signal.SIGTERM)
    assert "castsign detach eth0" in verifier.log
    site.stranger.source().send([b"while closed"])
    assert sink.take() == []

    site.receiver.run(site.lab.castsign, "detach", "eth0")
    site.stranger.source().send([b"after detach"])
    assert sink.take(1) == [b"after detach"]
    assert filters(site.receiver) == filters(site.receiver, "egress", "lo") == []


def test_ctrl_c_lifts_every_filter(site, carry):
    site.protect(carry)
    site.signer.stop(signal.SIGINT)
    site.verifier.stop(signal.SIGINT)
    sink = site.receiver.sink()
    site.sender.source().send([b"plain"])
    assert sink.take(1) == [b"plain"]
    assert filters(site.sender, "egress") == filters(site.receiver) == []
    assert filters(site.receiver, "egress", "lo") == []


def test_what_a_hung_verifier_drops_is_an_overrun(site):
    verifier = site.lab.daemon(site.receiver, verify(site.key, hold="20ms"), ring="1M")
    verifier.process.send_signal(signal.SIGSTOP)
    site.stranger.source().send([bytes(1400)] * 2000, rate=20000)
    verifier.process.send_signal(signal.SIGCONT)
    totals = verifier.settled(2000)
    assert totals["received"] == 2000
    assert totals["overrun"] > 1000


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_a_signer_fails_open_within_a_second(site, carry, how):
    signer, sink = site.start_signer(carry=carry), site.receiver.sink()
    signer.process.send_signal(how)
    time.sleep(1)
    site.sender.source().send(numbered(20))
    assert sink.take(20) == numbered(20)


def test_a_hung_signer_signs_again_when_it_wakes(site, carry):
    site.protect(carry)
    site.signer.process.send_signal(signal.SIGSTOP)
    time.sleep(1.1)
    site.signer.process.send_signal(signal.SIGCONT)
    site.signer.status()
    assert_protected(site)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_a_monitor_fails_open(site, how):
    monitor, sink = site.start_verifier(action="monitor"), site.receiver.sink()
    monitor.process.send_signal(how)
    site.stranger.source().send(numbered(20))
    assert sink.take(20) == numbered(20)


def test_others_filters_survive_and_a_leftover_of_ours_is_replaced(site):
    site.receiver.tc("qdisc add dev eth0 clsact")
    add_foreign_filter(site.receiver, 5)
    add_foreign_filter(site.receiver, 1000)
    site.protect()
    site.verifier.stop(signal.SIGKILL)
    site.verifier.start()
    assert filters(site.receiver) == [(1, "castsign"), (5, "foreign"), (1000, "foreign")]
    assert_protected(site)
    site.verifier.stop(signal.SIGINT)
    assert filters(site.receiver) == [(5, "foreign"), (1000, "foreign")]


@pytest.mark.parametrize(
    "accident",
    [
        "qdisc delete dev eth0 clsact",
        "filter delete dev eth0 ingress",
        "qdisc delete dev lo clsact",
    ],
)
def test_a_removed_filter_is_restored_with_an_alarm(site, accident):
    site.protect()
    site.receiver.tc(accident)
    wait_for(lambda: site.verifier.interface()["restored"], "the filter's return")
    assert site.verifier.status()["daemon"]["alarms"] >= 1
    assert_protected(site)


def test_a_filter_that_gets_in_front_at_our_priority_is_noticed(site):
    site.protect()
    add_foreign_filter(site.receiver, 1, "pass")
    wait_for(lambda: site.verifier.interface()["restored"], "the filter's return")
    assert site.verifier.status()["daemon"]["alarms"] >= 1
    assert_protected(site)


def test_interfaces_may_come_late_and_come_back(lab, carry):
    sender, receiver, key = lab.host("sender"), lab.host("receiver"), lab.key()
    daemons = lab.daemon(sender, sign(key, carry=carry)), lab.daemon(receiver, verify(key))

    def wait_until(state):
        wait_for(lambda: all(d.interface()["state"] == state for d in daemons), state)

    for _ in range(2):
        wait_until("waiting")
        assert "waiting" in daemons[1].table()
        lab.cable(sender, "eth0", receiver, "eth0")
        sender.configure()
        receiver.configure()
        wait_until("attached")
        sink = receiver.sink()
        sender.source().send(numbered(20))
        assert sink.take(20) == numbered(20)
        sender.ip("link delete eth0")
    assert daemons[1].verdicts(40) == {"verified": 40}


def test_a_link_may_go_down_and_up_and_change_its_mtu(site, carry):
    site.protect(carry)
    for host in site.sender, site.receiver:
        host.ip("link set eth0 down", "link set eth0 mtu 1280", "link set eth0 up")
        host.ip("route replace 224.0.0.0/4 dev eth0")
    wait_for(lambda: site.lab.switch.run("bridge", "link").count("forwarding") == 3, "the ports")
    site.signer.status()
    sink, payloads = site.receiver.sink(), numbered(300, 1200)
    site.sender.source().send(payloads)
    assert sink.take(300) == payloads


@pytest.mark.parametrize("missing", CAPABILITIES)
def test_a_missing_capability_is_named(site, missing):
    daemon = site.lab.prepare(site.receiver, verify(site.key))
    daemon.launch([name for name in CAPABILITIES if name != missing])
    assert daemon.process.wait(PATIENCE) == 2
    assert f"CAP_{missing.upper()}" in daemon.log
    assert filters(site.receiver) == []


def test_a_second_daemon_with_the_same_config_leaves_the_first_alone(site):
    site.protect()
    command = site.lab.build / "daemon/castsignd", "-c", site.verifier.config
    second = site.receiver.spawn(*command, stderr=subprocess.PIPE, text=True)
    assert second.wait(PATIENCE) == 2
    assert second.stderr.read().count("\n") == 1
    assert_protected(site)
    assert site.verifier.settled(40)["verified"] == 20
