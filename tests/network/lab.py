"""A network of hosts for one test. Nothing in it can reach the machine's own interfaces."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .daemon import Daemon
from .host import Host, wait_for

os.environ["PATH"] += ":/usr/sbin"


class Lab(ExitStack):
    def __init__(self, build: Path) -> None:
        super().__init__()
        self.build = build
        self.castsign = build / "tools/castsign"
        # A short path, since a control socket's may have only 107 bytes.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="castsign-")))
        self.hosts: list[Host] = []
        self.daemons: list[Daemon] = []

    def host(self, name: str) -> Host:
        self.hosts.append(Host(name, len(self.hosts) + 1, self))
        return self.hosts[-1]

    def cable(self, one: Host, port: str, other: Host, other_port: str) -> None:
        one.ip(
            f"link add {port} type veth peer name {other_port} netns {other.path}",
            f"link set {port} up",
        )
        other.ip(f"link set {other_port} up")
        for host, name in (one, port), (other, other_port):
            self._wait_until_up(host, name)

    @staticmethod
    def _wait_until_up(host: Host, interface: str) -> None:
        wait_for(lambda: "state UP" in host.ip(f"link show {interface}"), f"{interface} to be up")

    def bridge(self, host: Host, *ports: str, snooping: bool = False) -> None:
        host.ip(
            f"link add br0 type bridge mcast_snooping {snooping:d} mcast_querier {snooping:d}"
            " mcast_startup_query_interval 100 mcast_startup_query_count 20"
            " mcast_query_response_interval 20",
            *(f"link set {port} master br0" for port in ports),
            "link set br0 up",
        )
        # The bridge's netfilter hooks would reassemble and check packets, as no switch does.
        with host.entered():
            for hook in Path("/proc/sys/net/bridge").glob("bridge-nf-call-*"):
                hook.write_text("0\n")

    def pair(self, *names: str) -> tuple[Host, Host]:
        """Two hosts with a cable between their eth0."""
        one, other = map(self.host, names or ("sender", "receiver"))
        self.cable(one, "eth0", other, "eth0")
        one.configure()
        other.configure()
        return one, other

    def lan(self, *names: str, snooping: bool = False) -> list[Host]:
        """Hosts with their eth0 on `self.switch`, whose ports bear the hosts' names."""
        hosts = [self.host(name) for name in names]
        self.switch = self.host("switch")
        for host in hosts:
            self.cable(host, "eth0", self.switch, host.name)
            host.configure()
        self.bridge(self.switch, *names, snooping=snooping)
        return hosts

    def key(self, name: str = "headend", *options: str) -> Path:
        """Makes NAME.key and NAME.pub, and returns their path without a suffix."""
        command = [str(self.castsign), "keygen", *options, name]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return self.folder / name

    def prepare(self, host: Host, *rules: str, **settings: object) -> Daemon:
        """A daemon that is not started yet. `settings` go to its [daemon] section."""
        daemon = Daemon(host, self.build, self.folder / f"{host.name}-{len(self.daemons)}")
        daemon.settings |= settings
        daemon.configure(*rules)
        self.daemons.append(daemon)
        return daemon

    def daemon(self, host: Host, *rules: str, **settings: object) -> Daemon:
        daemon = self.prepare(host, *rules, **settings)
        daemon.start()
        return daemon

    def describe(self) -> str:
        """Each daemon's log and status, to explain a failure."""
        parts = []
        for daemon in self.daemons:
            parts.append(f"--- castsignd on {daemon.host.name}\n{daemon.log[-3000:]}")
            try:
                status = daemon.status()
            except AssertionError as error:
                parts.append(str(error))
            else:
                totals = {name: count for name, count in status["totals"].items() if count}
                parts.append(f"{totals}\n{status['interfaces']}")
        return "\n".join(parts)
