"""Restarts and key changes, with the shipped unit under a real systemd."""

import shutil
from pathlib import Path

import pytest

from network.daemon import sign, verify
from network.host import wait_for
from network.test_systemd import Container, write
from network.traffic import meanwhile, numbered


@pytest.mark.parametrize(
    ("end", "carry"), [("verify", "manifest"), ("sign", "manifest"), ("sign", "inline")]
)
def test_a_restart_loses_nothing_and_lets_nothing_through(lab, end, carry):
    sender, receiver, stranger = lab.lan("sender", "receiver", "stranger")
    key = lab.key()
    container = Container(lab, sender if end == "sign" else receiver)
    if end == "sign":
        shutil.copy(f"{key}.key", container.etc / "keys")
        rule = sign(Path(key.name), carry=carry)
        lab.daemon(receiver, verify(key, hold="5s"))
    else:
        shutil.copy(f"{key}.pub", container.etc)
        rule = verify(Path(key.name))
        lab.daemon(sender, sign(key, period="100ms"))  # so that packets are held at the stop
    write(container.etc / "castsign.conf", rule)
    container.boot()
    container.run("systemctl start castsignd")

    sink, payloads = receiver.sink(), numbered(100000)
    with (
        meanwhile(sender.source(), payloads, 1000) as sent,
        meanwhile(stranger.source(), numbered(100000, label="junk"), 100),
    ):
        for _ in range(2):
            enough = sent() + 250
            wait_for(lambda enough=enough: sent() > enough, "traffic")
            container.run("systemctl restart castsignd")
    assert sink.take(sent()) == payloads[: sent()]
    assert container.show("NFileDescriptorStore") == "0"


def test_a_reload_finds_a_new_key_in_the_state_folder(lab):
    sender, receiver = lab.pair()
    old, new = lab.key("old"), lab.key("new")
    container = Container(lab, sender)
    shutil.copy(f"{old}.key", container.etc / "keys")
    shutil.copy(f"{new}.key", container.root)
    write(container.etc / "castsign.conf", sign(Path("old")))
    container.boot()
    container.run("systemctl start castsignd")

    owner = container.run("stat -Lc %u /var/lib/castsign")
    container.run(f"install -m 600 -o {owner} /new.key /var/lib/castsign/")
    write(container.etc / "castsign.conf", sign(Path("new")))
    container.run("systemctl reload castsignd")
    lab.daemon(receiver, verify(new))
    sink = receiver.sink()
    sender.source().send(numbered(5))
    assert sink.take(5) == numbered(5)


@pytest.mark.parametrize("role", ["sign", "verify"])
def test_a_restart_lifts_the_filter_of_a_rule_that_is_gone(lab, role):
    sender, receiver = lab.pair()
    key = lab.key()
    container = Container(lab, sender if role == "sign" else receiver)
    shutil.copy(f"{key}.key", container.etc / "keys")
    shutil.copy(f"{key}.pub", container.etc)
    rule = sign(Path(key.name), carry="inline") if role == "sign" else verify(Path(key.name))
    write(container.etc / "castsign.conf", rule)
    container.boot()
    container.run("systemctl start castsignd")

    write(container.etc / "castsign.conf", "[daemon]\n")
    container.run("systemctl restart castsignd")
    sink = receiver.sink()
    sender.source().send(numbered(5))
    assert sink.take(5) == numbered(5)


def test_a_start_that_fails_is_retried(lab):
    receiver, key = lab.pair()[0], lab.key()
    container = Container(lab, receiver)
    write(container.etc / "castsign.conf", verify(Path(key.name)))
    container.boot()
    container.run("systemctl start castsignd", status=1)
    shutil.copy(f"{key}.pub", container.etc)
    wait_for(lambda: container.show("SubState") == "running", "the next try")
