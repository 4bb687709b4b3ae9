"""Captures signed by devices, and verified through an oracle or an export."""

import fcntl
import hashlib
import shutil
import socket

import pytest

from cli.scarcity import capped

from .fleet import HELLO, PACKETS, SCHEMES, Fleet, verdicts, write_capture


def export(fleet, device, epochs, *options, status=0):
    words = "--epochs", epochs, *options, device, "-o", f"{device}-{epochs}.commitments"
    result = fleet.run("oracle", "export", *words, status=status)
    return result.stderr if status else fleet.folder / words[-1]


def flip(path, offsets):
    data = bytearray(path.read_bytes())
    for offset in offsets:
        data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("carry", ["manifest", "inline"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_capture_verifies_and_names_its_device(castsign, fleet, scheme, carry):
    signed = fleet.sign(fleet.enroll("pump-1", scheme), "--carry", carry)
    oracle = "--oracle", fleet.oracle().address
    for source in oracle, ("--commitments", export(fleet, "pump-1", "0-3")):
        report = fleet.verify(signed, *source)
        assert verdicts(report) == {"verified": PACKETS}
        assert [(flow["device"], flow["generation"]) for flow in report["flows"]] == [("pump-1", 1)]
        assert report["messages"] == ""
    assert "pump-1" in castsign("verify", "--trust", fleet.public, *oracle, signed).stdout


@pytest.mark.parametrize("scheme", SCHEMES)
def test_one_device_cannot_pose_as_another(fleet, scheme):
    fleet.enroll("pump-2", scheme)
    signed = fleet.sign(fleet.enroll("pump-1", scheme))
    signed.write_bytes(signed.read_bytes().replace(b"pump-1", b"pump-2"))
    report = fleet.verify(signed, "--oracle", fleet.oracle().address, status=1)
    assert verdicts(report) == {"forged": PACKETS}
    assert report["flows"][0]["device"] == "pump-2"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_another_fleets_device_fails_even_under_our_id(fleet, other_fleet, scheme):
    signed = other_fleet.sign(other_fleet.enroll("pump-1", scheme))
    oracles = "--oracle", other_fleet.oracle().address, "--oracle", fleet.oracle().address
    assert verdicts(fleet.verify(signed, *oracles, status=1)) == {"unknown_key": PACKETS}
    assert verdicts(fleet.verify(signed, *oracles, "-t", other_fleet.public)) == {
        "verified": PACKETS
    }

    theirs, ours = (bytes.fromhex(f.roster.read_text().split()[2]) for f in (other_fleet, fleet))
    signed.write_bytes(signed.read_bytes().replace(theirs, ours))
    assert verdicts(fleet.verify(signed, *oracles, status=1)) == {"forged": PACKETS}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_revoked_device_fails_until_it_is_reissued(fleet, scheme):
    key = fleet.enroll("pump-1", scheme)
    neighbour = fleet.sign(fleet.enroll("pump-2", scheme))
    trusted = fleet.folder / "trusted"
    trusted.mkdir()
    fleet.run("fleet", "revoke", "--reason", "stolen", "--trust", trusted, "pump-1")
    options = "--oracle", fleet.oracle().address, "--trust", trusted
    report = fleet.verify(fleet.sign(key), *options, status=1)
    assert verdicts(report) == {"unknown_key": PACKETS}
    assert report["flows"][0]["device"] == "pump-1"
    assert verdicts(fleet.verify(neighbour, *options)) == {"verified": PACKETS}

    key.unlink()
    report = fleet.verify(fleet.sign(fleet.enroll("pump-1", scheme, "--reissue")), *options)
    assert report["flows"][0]["generation"] == 2


def test_a_revocation_beside_the_public_key_applies(castsign, fleet):
    signed = fleet.sign(fleet.enroll("pump-1"))
    options = "--oracle", fleet.oracle().address
    fleet.run("fleet", "revoke", "pump-1")
    assert verdicts(fleet.verify(signed, *options, status=1)) == {"unknown_key": PACKETS}
    fleet.stem.with_suffix(".revoked").write_text("damaged\n")
    result = castsign("verify", "--trust", fleet.public, *options, signed, status=2)
    assert "plant.revoked" in result.stderr


@pytest.mark.parametrize("offset", [6, 30, 60, 325], ids=["x", "s", "salt", "secret"])
def test_a_hybrid_with_either_half_spoiled_fails(fleet, offset):
    signed = fleet.sign(fleet.enroll("pump-1", "hy-hases"))
    data, before = signed.read_bytes(), b"pump-1\x01\x46"  # the header's end, and a length of 326
    starts = [at + len(before) for at in range(len(data)) if data.startswith(before, at)]
    flip(signed, [start + offset for start in starts])
    report = fleet.verify(signed, "--oracle", fleet.oracle().address, status=1)
    assert verdicts(report) == {"forged": PACKETS}


def test_a_restored_key_raises_an_alarm(castsign, fleet):
    key = fleet.enroll("pump-1")
    backup = key.read_bytes()
    first = fleet.sign(key).read_bytes()
    key.write_bytes(backup)
    later = write_capture(fleet.folder / "later.pcap", start=1_700_000_005)
    second = castsign("sign", "--key", key, later, "-o", "-", text=False).stdout
    later.write_bytes(first + second[24:])
    report = fleet.verify(later, "--oracle", fleet.oracle().address, status=1)
    assert "epoch signed twice" in report["messages"]


def test_a_key_that_cannot_sign_says_why(castsign, fleet):
    plain = write_capture(fleet.folder / "plain.pcap")

    def refusal(key, **options):
        result = castsign(
            "sign", "-k", key, plain, "-o", fleet.folder / "out", status=None, **options
        )
        assert result.returncode in (1, 2)
        return result.stderr

    small = fleet.enroll("small", "pq-hases", "--depth", "2")
    fleet.sign(small)
    assert "exhausted" in refusal(small)
    assert "exhausted" in castsign("key", "show", small).stdout
    assert "exhausted" in refusal(fleet.enroll("tiny", "pq-hases", "--depth", "1"))
    assert "fleet" in refusal(fleet.master)

    key = fleet.enroll("a")
    text = key.read_text()
    with key.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "in use" in refusal(key)
    assert "file" in refusal("-", input=text)
    at = text.index("secret:") + 40
    key.write_text(text[:at] + ("B" if text[at] == "A" else "A") + text[at + 1 :])
    assert "damaged" in refusal(key)


def assert_unanswered(report, message, packets=PACKETS):
    assert verdicts(report) == {"unsigned": packets}
    assert report["totals"]["oracle_failures"] > 0
    assert report["totals"]["bad_proofs"] == 0
    assert message in report["messages"]
    assert report["flows"][0]["device"]


@pytest.mark.parametrize("carry", ["manifest", "inline"])
def test_no_oracle_or_a_wrong_one_is_neither_a_forgery_nor_a_pass(fleet, other_fleet, carry):
    signed = fleet.sign(fleet.enroll("pump-1", "hy-hases"), "--carry", carry)
    other_fleet.enroll("pump-1", "hy-hases")
    for options, message in [
        ([], "needs an oracle"),
        (["--oracle", fleet.folder / "absent"], "No such file"),
        (["--oracle", other_fleet.oracle().address], "serves another fleet"),
        (["--commitments", export(other_fleet, "pump-1", "0-3")], "epoch 0 of pump-1"),
    ]:
        assert_unanswered(fleet.verify(signed, *options, status=1), message)


def test_exports_cover_their_range_only_and_add_up(fleet):
    signed = fleet.sign(fleet.enroll("pump-1", "la-hases"))
    head, tail = (("--commitments", export(fleet, "pump-1", part)) for part in ("0-2", "3"))
    report = fleet.verify(signed, *head, status=1)
    assert verdicts(report) == {"verified": 9, "unsigned": 3}
    assert "epoch 3 of pump-1" in report["messages"]
    assert verdicts(fleet.verify(signed, *tail, *head)) == {"verified": PACKETS}
    assert verdicts(fleet.verify(signed, *tail, "--oracle", fleet.oracle().address)) == {
        "verified": PACKETS
    }


def test_a_changed_export_is_named_and_proves_nothing(castsign, fleet):
    signed = fleet.sign(fleet.enroll("d", "la-hases"), count=3)
    file = export(fleet, "d", "0")
    good = file.read_bytes()
    for offset in range(0, len(good), 3):
        file.write_bytes(good)
        flip(file, [offset])
        if 52 <= offset < 52 + 64:
            report = fleet.verify(signed, "--commitments", file, status=1)
            assert_unanswered(report, "damaged at epoch 0", 3)
        else:
            result = castsign("verify", "-t", fleet.public, "--commitments", file, signed, status=2)
            assert file.name in result.stderr
    file.write_bytes(good[:-1])
    result = castsign("verify", "-t", fleet.public, "--commitments", file, signed, status=2)
    assert "cut short" in result.stderr


def test_export_refuses_bad_ranges(fleet):
    fleet.enroll("small", "la-hases", "--depth", "4")
    fleet.enroll("large", "la-hases")
    export(fleet, "small", "0-15")
    assert "exists" in export(fleet, "small", "0-15", status=2)
    for epochs in "0-16", "3-2", "x", "1-":
        assert "from 0 to 15" in export(fleet, "small", epochs, status=2)
    assert "at most 1048576" in export(fleet, "large", "0-1048576", status=2)
    assert "not enrolled" in export(fleet, "nobody", "0", status=2)


@pytest.mark.slow
def test_an_export_of_the_most_epochs_is_written_and_read_in_256_mebibytes(castsign, fleet):
    signed = fleet.sign(fleet.enroll("d", "la-hases"))
    words = "--epochs", "0-1048575", "d", "-o", "all"
    fleet.run("oracle", "export", *words, preexec_fn=capped, timeout=900)
    assert (fleet.folder / "all").stat().st_size // (1 << 20) == 96
    words = "verify", "-t", fleet.public, "--commitments", fleet.folder / "all", signed
    castsign(*words, preexec_fn=capped)


@pytest.fixture
def old(castsign, golden, folder):
    shutil.copytree(golden / "hases", folder, dirs_exist_ok=True)
    (folder / "fleet.master").chmod(0o600)
    with Fleet(castsign, folder / "fleet") as made:
        yield made


@pytest.mark.parametrize("scheme", SCHEMES)
def test_golden_captures_verify_and_golden_keys_go_on(old, scheme):
    oracle = "--oracle", old.oracle().address
    for capture in old.folder / f"{scheme}-signed.pcap", old.sign(old.folder / f"{scheme}.key"):
        assert verdicts(old.verify(capture, *oracle)) == {"verified": PACKETS}


def test_golden_roster_exports_and_conversation(old):
    assert [member["revoked"] for member in old.members()] == [True, False, False, False]
    kept = old.folder / "la-hases.commitments"
    report = old.verify(old.folder / "la-hases-signed.pcap", "--commitments", kept)
    assert verdicts(report) == {"verified": PACKETS}
    assert export(old, "la-hases", "0-3").read_bytes() == kept.read_bytes()
    digest = hashlib.sha256(export(old, "hy-hases", "1-3").read_bytes()).hexdigest()
    assert digest == (old.folder / "hy-hases-1-3.sha256").read_text().strip()

    questions, answers = ((old.folder / f"oracle.{side}").read_bytes() for side in ("in", "out"))
    assert questions.startswith(HELLO)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(old.oracle().address)
        client.sendall(questions)
        assert client.recv(len(answers), socket.MSG_WAITALL) == answers
