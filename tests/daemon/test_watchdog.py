"""What systemd's watchdog hears while the main thread waits for a name server."""

import signal
import socket

import pytest

from network.daemon import sign, verify
from network.host import PATIENCE, Sink, wait_for
from network.traffic import numbered

WATCHDOG_SECONDS = 0.15
# The test's own name server, on the host's loopback, is the only one that the daemon knows.
OWN_RESOLVER = """
echo 'hosts: dns' >"$0/nsswitch.conf"
printf 'nameserver 127.0.0.1\\noptions timeout:30 attempts:1\\n' >"$0/resolv.conf"
for name in nsswitch.conf resolv.conf; do mount --bind "$0/$name" "/etc/$name"; done
exec "$@"
"""


class Waiting:
    """A verifier in a reload that names an oracle, whose name server has not answered."""

    def __init__(self, lab):
        self.sender, self.receiver = lab.pair()
        self.names = self.receiver.open(socket.AF_INET, socket.SOCK_DGRAM)
        self.names.bind(("127.0.0.1", 53))
        self.names.settimeout(PATIENCE)
        systemd = self.receiver.open(socket.AF_UNIX, socket.SOCK_DGRAM)
        systemd.bind(str(lab.folder / "notify"))
        self.notices = Sink(systemd)
        key = lab.key()
        lab.daemon(self.sender, sign(key))
        self.daemon = lab.prepare(self.receiver, verify(key))
        self.daemon.wrapper = [
            *("env", f"NOTIFY_SOCKET={lab.folder}/notify"),
            f"WATCHDOG_USEC={WATCHDOG_SECONDS * 1e6:.0f}",
            *("unshare", "--mount", "sh", "-ec", OWN_RESOLVER, lab.folder),
        ]
        self.daemon.start()
        self.daemon.configure(verify(key, oracle="oracle.test.:7000", oracle_key=f"{key}.key"))
        self.daemon.process.send_signal(signal.SIGHUP)
        self.names.recv(512, socket.MSG_PEEK)
        self.notices.take(quiet=0)

    def deny_the_name(self):
        for _ in "A", "AAAA":
            question, client = self.names.recvfrom(512)
            self.names.sendto(question[:2] + b"\x81\x83" + question[4:], client)
        self.daemon.wait_for_log("reload failed")


@pytest.fixture
def waiting(lab):
    return Waiting(lab)


def test_a_silent_name_server_stops_neither_packets_nor_the_watchdog(waiting):
    assert set(waiting.notices.take(6, quiet=0.01)) == {b"WATCHDOG=1"}
    sink = waiting.receiver.sink()
    waiting.sender.source().send(numbered(50))
    assert sink.take(50) == numbered(50)
    assert "reload" not in waiting.daemon.log
    waiting.deny_the_name()
    assert "oracle.test" in waiting.daemon.status()["daemon"]["reload_error"]


@pytest.mark.slow
def test_a_main_thread_that_never_returns_is_given_up(waiting):
    wait_for(lambda: not waiting.notices.take(quiet=6 * WATCHDOG_SECONDS), "the notices to end")
    assert "reload" not in waiting.daemon.log
    waiting.deny_the_name()
    wait_for(lambda: b"WATCHDOG=1" in waiting.notices.take(quiet=0.01), "the notices to resume")
