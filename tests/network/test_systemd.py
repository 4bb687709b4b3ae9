"""The shipped unit, under a real systemd in a container that shares a test host's network."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from .daemon import sign, verify
from .host import PATIENCE, wait_for
from .traffic import numbered

# Runs in new mount and process namespaces. systemd gets a cgroup of its own as its root.
BOOT = """
mount -t tmpfs none /run
mount -t cgroup2 none /sys/fs/cgroup
SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec systemd-nspawn --register=no --keep-unit \
    --link-journal=no --resolv-conf=off --timezone=off --console=pipe \
    --capability=CAP_BPF,CAP_NET_ADMIN --system-call-filter=bpf \
    --bind-ro=/usr --bind-ro="$1/local:/usr/local" -D "$1/root" --boot -- --unit=basic.target
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def remove_cgroup(cgroup):
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "systemd's end")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def own_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    mount = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
    return Path(mount + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


class Container:
    """castsign as `meson install` puts it under /usr/local, on the machine's read-only /usr."""

    def __init__(self, lab, host):
        self.lab, self.host = lab, host
        self.root = lab.folder / "root"
        self.etc = self.root / "etc/castsign"
        for folder in "usr", "etc/castsign/keys", "etc/castsign/trusted":
            (self.root / folder).mkdir(parents=True)
        for name in "bin", "sbin", "lib", "lib64":
            (self.root / name).symlink_to(f"usr/{name}")
        shutil.copy("/usr/lib/os-release", self.root / "etc")
        write(self.root / "etc/machine-id", "c5" * 16 + "\n")
        write(self.root / "etc/passwd", "root:x:0:0::/:/bin/sh\n")
        write(self.root / "etc/group", "root:x:0:\ndialout:x:20:\n")
        # Only the journal starts at boot, not whatever else the machine has installed.
        units = self.root / "etc/systemd/system"
        write(units / "basic.target", "[Unit]\nWants=systemd-journald.service\nAllowIsolate=yes\n")
        for wanted in Path("/usr/lib/systemd/system/sysinit.target.wants").iterdir():
            if wanted.name != "systemd-journald.service":
                (units / wanted.name).symlink_to("/dev/null")
        write(units / "castsignd.service.d/quick.conf", "[Service]\nWatchdogSec=2\n")
        staged = lab.folder / "staged"
        host.run("meson", "install", "-C", lab.build, "--no-rebuild", "--destdir", staged)
        (staged / "usr/local").rename(lab.folder / "local")

    def boot(self):
        cgroup = own_cgroup() / self.lab.folder.name
        cgroup.mkdir()
        self.lab.callback(remove_cgroup, cgroup)
        enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
        isolate = ["unshare", "--cgroup", "--mount", "--pid", "--kill-child", "--mount-proc"]
        self.host.spawn(*enter, *isolate, "sh", "-ec", BOOT, "boot", self.lab.folder)

        def first_process():
            listed = [
                each.read_text().split() for each in cgroup.glob("**/init.scope/cgroup.procs")
            ]
            return listed and listed[0] and listed[0][0]

        self.pid = wait_for(first_process, "systemd")
        wait_for(Path(f"/proc/{self.pid}/root/run/systemd/private").exists, "systemd's socket")

    def run(self, line, status=0):
        command = ["nsenter", "--target", self.pid, "--all", *line.split()]
        environment = {"PATH": "/usr/local/bin:/usr/bin"}
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=2 * PATIENCE, env=environment
        )
        assert result.returncode == status, f"{line}: {result.stderr}\n{self.journal()}"
        return result.stdout

    def journal(self):
        command = ["journalctl", "--root", f"/proc/{self.pid}/root", "--output", "cat"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def show(self, name):
        return self.run(f"systemctl show --value --property {name} castsignd").strip()


@pytest.fixture
def container(site):
    return Container(site.lab, site.receiver)


def test_the_unit_starts_reloads_and_survives_a_watchdog_kill(site, container):
    lab, etc, reply_key = site.lab, container.etc, site.lab.key("reply")
    shutil.copy(f"{site.key}.pub", etc / "trusted")
    shutil.copy(f"{reply_key}.key", etc / "keys")
    config = "[verify in]\ninterface = eth0\nmatch = 239.1.1.1:5000\nhold = 1s\n"
    config += "trust = /etc/castsign/trusted\n"
    config += sign(Path("keys_reply"), match="239.2.2.2:6000")
    write(etc / "castsign.conf", config)
    site.start_signer()
    lab.daemon(site.stranger, verify(reply_key, match="239.2.2.2:6000"))
    sink, replies = site.receiver.sink(), site.stranger.sink("239.2.2.2", 6000)

    def carries_verified_traffic():
        site.stranger.source().send([b"junk"])
        site.sender.source().send(numbered(50))
        site.receiver.source("239.2.2.2", 6000).send(numbered(5))
        assert sink.take(50) == numbered(50)
        assert replies.take(5) == numbered(5)

    container.boot()
    container.run("systemctl start castsignd")
    carries_verified_traffic()
    process = container.run(f"cat /proc/{container.show('MainPID')}/status")
    assert "Uid:\t0\t" not in process
    assert f"CapEff:\t{1 << 12 | 1 << 13 | 1 << 39:016x}" in process

    write(etc / "castsign.conf", config + "period = soon\n")
    container.run("systemctl reload castsignd", status=1)
    write(etc / "castsign.conf", config + "period = 5ms\n")
    container.run("systemctl reload castsignd")
    assert json.loads(container.run("castsign status --json"))["daemon"]["reloads"] == 1
    carries_verified_traffic()

    container.run(f"systemctl kill --signal {signal.SIGSTOP.name} castsignd")

    def restarted():
        site.stranger.source().send([b"junk while it hangs"])
        return container.show("NRestarts") == "1" and container.show("SubState") == "running"

    wait_for(restarted, "the watchdog")
    wait_for(lambda: "Watchdog timeout" in container.journal(), "the journal")
    carries_verified_traffic()

    container.run("systemctl stop castsignd")
    site.stranger.source().send([b"junk after the stop"])
    assert sink.take() == []
    wait_for(lambda: "castsign detach eth0" in container.journal(), "the journal")
