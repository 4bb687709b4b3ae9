"""Every authentic datagram reaches the receiver's socket once, whole and in order."""

import signal

import pytest

from .daemon import sign, verify
from .host import GROUP, GROUP6, PORT
from .traffic import numbered, of_sizes

# Around the room for a trailer, the MTU of each IP version, and several fragments.
SIZES = [1, 2, 17, 18, 1316, *range(1100, 1500, 7), 1452, 1453, 1472, 1473, 1488, 1752, 8000, 1]


@pytest.mark.parametrize("kind", ["group", "group6", "unicast", "unicast6"])
def test_every_size_arrives_and_a_stranger_gets_nothing_through(site, carry, kind):
    receiver = site.receiver
    address = {
        "group": GROUP,
        "group6": GROUP6,
        "unicast": receiver.address,
        "unicast6": receiver.address6,
    }[kind]
    site.protect(carry, match=f"[{address}]:{PORT}" if ":" in address else f"{address}:{PORT}")
    sink, payloads = receiver.sink(address), of_sizes(SIZES)

    site.stranger.source(address).send(payloads, rate=1000)
    site.sender.source(address).send(payloads, rate=1000)

    count = len(payloads)
    assert site.verifier.verdicts(2 * count) == {"verified": count, "unsigned": count}
    assert sink.take(count) == payloads
    assert site.signer.status()["totals"]["signed"] == count


def test_empty_and_largest_datagrams(site, carry):
    site.protect(carry)
    sink, payloads = site.receiver.sink(), of_sizes([0, 65507, 0])
    site.sender.source().send(payloads)
    assert sink.take(3) == payloads


@pytest.mark.parametrize("scheme", ["effs", "uov"])
def test_other_schemes(site, carry, scheme):
    site.key = site.lab.key(scheme, "--scheme", scheme)
    site.protect(carry)
    sink, payloads = site.receiver.sink(), numbered(300) + of_sizes([1316, 1472, 4000])
    site.sender.source().send(payloads)
    assert sink.take(len(payloads)) == payloads


def test_no_frame_exceeds_a_small_mtu(site, carry):
    site.sender.ip("link set eth0 mtu 576")
    site.protect(carry)
    sink, payloads = site.receiver.sink(), of_sizes(range(100, 900, 5))
    site.sender.source().send(payloads)
    assert sink.take(len(payloads)) == payloads


def test_identical_payloads_each_arrive(site, carry):
    site.protect(carry)
    sink, payloads = site.receiver.sink(), [b"ON", b"OFF", b"OFF", b"ON", b"ON"] * 100
    site.sender.source().send(payloads)
    assert sink.take(500) == payloads


def test_flows_share_blocks_and_keep_their_own_order(site, carry):
    site.protect(carry, match="239.1.1.0/24:5000-5019")
    flows = [(f"239.1.1.{n + 1}", PORT + n) for n in range(20)]
    sinks = [site.receiver.sink(*flow) for flow in flows]
    sources = [site.sender.source(*flow) for flow in flows]
    payloads = numbered(1000)
    for number, payload in enumerate(payloads):
        sources[number % 20].send([payload])
    assert [sink.take(50, quiet=0.005) for sink in sinks] == [payloads[n::20] for n in range(20)]
    assert len(site.verifier.status()["flows"]) == 20


@pytest.mark.parametrize("offload", [True, False], ids=["offloaded", "software"])
def test_checksums_are_valid_with_and_without_offload(lab, carry, offload):
    sender, receiver = lab.pair()
    sender.offload(tx=offload)
    receiver.offload(rx=offload)
    key = lab.key()
    lab.daemon(sender, sign(key, carry=carry))
    lab.daemon(receiver, verify(key))
    sink, payloads = receiver.sink(), of_sizes([1, 33, 500, 500, 500, 1472, 3001])
    sender.source().send(payloads)
    assert sink.take(len(payloads)) == payloads


@pytest.mark.parametrize("address", [GROUP, GROUP6])
@pytest.mark.parametrize("size", [500, 1452])
def test_nine_datagrams_merged_by_gso_are_nine_leaves(site, carry, address, size):
    site.protect(carry, match=[f"{GROUP}:{PORT}", f"[{GROUP6}]:{PORT}"])
    sink, payloads = site.receiver.sink(address), [*numbered(8, size), b"a short one"]
    site.sender.source(address).send_merged(payloads)
    assert sink.take(9) == payloads
    assert site.verifier.verdicts(9) == {"verified": 9}
    assert site.signer.status()["totals"]["signed"] == 9


def test_a_receiver_joins_after_the_sequence_has_passed_16_bits(site, carry):
    site.start_signer(carry=carry)
    source = site.sender.source()
    for _ in range(66):
        signed = site.signer.status()["totals"]["signed"]
        for _ in range(20):
            source.send_merged([b"early"] * 50)
        site.signer.wait_for_total("signed", signed + 1000)

    site.start_verifier()
    sink, payloads = site.receiver.sink(), numbered(200)
    source.send(payloads)
    assert [data for data in sink.take(200) if data != b"early"] == payloads


@pytest.mark.parametrize("end", ["signer", "verifier"])
def test_nothing_is_refused_after_a_clean_restart(site, carry, end):
    site.protect(carry)
    sink, source = site.receiver.sink(), site.sender.source()
    for round_ in range(3):
        payloads = numbered(100, label=f"round {round_}")
        source.send(payloads)
        assert sink.take(100) == payloads
        getattr(site, end).stop()
        getattr(site, end).start()


def test_a_receiver_follows_a_crashed_signer_at_once(site, carry):
    site.protect(carry)
    sink, source, payloads = site.receiver.sink(), site.sender.source(), numbered(100)
    for _ in range(3):
        source.send(payloads)
        assert sink.take(100) == payloads
        site.signer.stop(signal.SIGKILL)
        site.signer.start()


def test_manifests_leave_a_receiver_without_castsign_unaffected(site):
    site.start_signer()
    sink, payloads = site.receiver.sink(), of_sizes(SIZES)
    site.sender.source().send(payloads)
    assert sink.take(len(payloads)) == payloads


def test_manifests_never_hold_the_senders_packets(site):
    site.start_signer()
    site.signer.process.send_signal(signal.SIGSTOP)
    sink = site.receiver.sink()
    site.sender.source().send([b"at once"])
    assert sink.take(1) == [b"at once"]


def test_inline_bursts_wait_for_a_slow_link(site):
    site.sender.tc("qdisc add dev eth0 root tbf rate 20mbit burst 16k limit 32k")
    site.start_signer(carry="inline", period="50ms")  # a block is twice the link's queue
    site.start_verifier()
    sink, payloads = site.receiver.sink(), numbered(600, 1000)
    site.sender.source().send(payloads, rate=1000)
    assert sink.take(600) == payloads


def test_a_flow_that_another_filter_drops_does_not_hold_up_the_rest(site):
    site.protect("inline", match=f"{GROUP}:{PORT}-{PORT + 1}")
    sink, payloads = site.receiver.sink(), numbered(200)
    good, doomed = site.sender.source(), site.sender.source(port=PORT + 1)
    # In classic BPF, behind our filter: drop if the UDP destination port is the doomed one.
    place = "dev eth0 egress pref 1000 protocol all"
    drop = f"4,40 0 0 36,21 0 1 {PORT + 1},6 0 0 2,6 0 0 0"
    site.sender.run("tc", "filter", "add", *place.split(), "bpf", "da", "bytecode", drop)
    for payload in payloads:
        doomed.send([payload])
        good.send([payload])
    assert sink.take(200) == payloads
    assert site.signer.interface()["send_failures"] == 200
