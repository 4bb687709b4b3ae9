"""keygen, key, and what a trust folder admits."""

import base64
import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from .pcaps import pcap, spaced, stream, udp


def show(desk, name):
    return json.loads(desk("key", "show", "--json", name).stdout)


def edited(desk, name, old, new):
    text = (desk / name).read_text()
    assert old in text
    (desk / "edited").write_text(text.replace(old, new, 1))
    return "edited"


def with_line(desk, line):
    return edited(desk, "k.pub", "public:", f"{line}\npublic:")


def test_keygen_writes_a_private_secret_and_a_matching_public_key(desk):
    assert (desk / "k.key").stat().st_mode & 0o777 == 0o600
    fields = dict(line.split(": ") for line in (desk / "k.pub").read_text().splitlines()[1:])
    digest = hashlib.sha256(b"\x05\x07ed25519" + base64.b64decode(fields["public"])).hexdigest()
    assert show(desk, "k.key")["key_id"] == show(desk, "k.pub")["key_id"] == digest[:32]
    secret = (desk / "k.key").read_text().split("secret: ")[1].split()[0]
    assert secret not in desk("key", "show", "k.key").stdout + (desk / "k.pub").read_text()


@pytest.mark.parametrize("remaining", ["k.key", "k.pub"])
def test_keygen_overwrites_only_with_force(desk, remaining):
    (desk / ({"k.key", "k.pub"} - {remaining}).pop()).unlink()
    before = (desk / remaining).read_bytes()
    assert f"{remaining} exists; --force" in desk.refusal("keygen", "k")
    assert (desk / remaining).read_bytes() == before
    desk("keygen", "--force", "k.key")
    assert (desk / remaining).read_bytes() != before
    assert show(desk, "k.key")["key_id"] == show(desk, "k.pub")["key_id"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scheme", "rsa", "n"], '"rsa"'),
        (["--scheme", "pq-hases", "n"], "castsign fleet"),
        (["--bits", "3072", "n"], "ed25519 takes no bits"),
        (["--bits", "many", "n"], '--bits: "many"'),
        (["--not-after", "2027-02-30", "n"], "no such day"),
        (["--not-after", "01/02/2027", "n"], "such as 2027-01-31"),
        (["--not-before", "2027-01-02", "--not-after", "2027-01-01", "n"], "must be later"),
        (["--scope", "239.1.1.1", "n"], "destination=MATCH"),
        (["--scope", "source=10.0.0.1 destination=[ff15::1]", "n"], "two kinds"),
        (["--name", "a\nscope: device=*", "n"], r"a\x0ascope"),
        (["--name", "x" * 129, "n"], "at most 128"),
        (["--scope=device=a"] * 1025 + ["n"], "at most 1024"),
        (["absent/n"], "No such file"),
        (["--colour", "n"], '"--colour"'),
        (["--scheme"], "needs a value"),
        ([], "one NAME"),
    ],
)
def test_keygen_names_what_is_wrong(desk, arguments, message):
    assert message in desk.refusal("keygen", *arguments)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: "# from the head end\n\n" + text.replace("\n", "  \n\n\t"),
        lambda text: text.replace("scheme: ed25519", "Scheme :ED25519").replace("cast", "Cast"),
        lambda text: text + "colour: blue\n",
    ],
)
def test_a_key_survives_editors_and_mail(desk, resave):
    for name in "k.pub", "k.key":
        (desk / "copy").write_bytes(resave((desk / name).read_text()).encode())
        assert show(desk, "copy") == show(desk, name) | {"file": "copy"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("!colour: blue", 'line 5: the critical field "colour"'),
        ("scopes: device=a", 'did you mean "scope"'),
        ("notafter: 2020-01-01", 'did you mean "not-after"'),
        ("expires: 2020-01-01", 'line 5: unknown field "expires"; did you mean "not-after"'),
        ("Valid_From: 2090-01-01", 'did you mean "not-before"'),
        ("destination: 239.1.1.1", 'did you mean "scope"'),
        ("revoked: yes", "castsign key revoke"),
        ("not-after = 2020-01-01", 'line 5: expected "field: value"'),
        ("\xa0not-after: 2020-01-01", "no-break space"),
        ("not-after: soon", 'line 5: "soon"'),
        ("scope:", "line 5: the scope is empty"),
        ("name: again", 'line 5: a second "name"'),
        ("secret: AAAA", "must not have"),
        ("#" * (1 << 20), "limit of 1048576 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named(desk, line, message):
    error = desk.refusal("key", "show", with_line(desk, line))
    assert error.startswith("castsign: edited: ")
    assert message in error


def test_damage_and_mix_ups_are_named(desk):
    secret = (desk / "k.key").read_text().split("secret: ")[1][:8]
    error = desk.refusal("key", "show", edited(desk, "k.key", secret, secret[::-1]))
    assert "checksum" in error
    assert secret[::-1] not in error
    other = edited(desk, "k.pub", show(desk, "k.pub")["key_id"], "0" * 32)
    assert "damaged" in desk.refusal("key", "show", other)
    assert 'format "2"' in desk.refusal("key", "show", edited(desk, "k.pub", "key 1", "key 2"))
    (desk / "wide").write_text((desk / "k.pub").read_text(), encoding="utf-16")
    assert "UTF-16" in desk.refusal("key", "show", "wide")
    assert "give the public key" in desk.refusal("verify", "-t", "k.key", "in")
    assert "give the secret key" in desk.refusal("sign", "-k", "k.pub", "in", "-o", "out")


def test_a_readable_secret_gets_a_warning(desk):
    (desk / "k.key").chmod(0o644)
    desk.sign(pcap(stream(1)))
    assert "everyone can read k.key" in desk.errors


def test_a_scope_keeps_one_sender_from_posing_as_another(desk):
    frames = [udp(b"ours"), udp(b"group", group="239.9.9.9"), udp(b"host", source="10.0.0.1")]
    signed = desk.sign(pcap(spaced(frames)))
    scope = "source=192.0.2.0/24 destination=239.1.1.0/24:5000"
    desk("key", "restrict", "--scope", scope, "k.pub", "-o", "narrow.pub")
    assert desk.verify(signed, trust="narrow.pub", status=1) == {"verified": 1, "unknown_key": 2}
    assert desk.clean == pcap(spaced(frames[:1]))
    assert "scope" in desk.report["flows"][-1]["hint"]


@pytest.mark.parametrize(
    ("dates", "verdict"),
    [
        (["--not-before", "2023-11-14", "--not-after", "2023-11-15"], "verified"),
        (["--not-after", "2023-11-14T22:13:19Z"], "unknown_key"),
        (["--not-before", "2023-11-15", "--valid-for", "30d"], "unknown_key"),
    ],
)
def test_dates_apply_to_the_time_of_capture(desk, dates, verdict):
    desk("keygen", *dates, "dated")
    signed = desk.sign(pcap(stream(3)), key="dated.key")
    assert ("receivers will refuse" in desk.errors) == (verdict != "verified")
    assert desk.verify(signed, trust="dated.pub", status=verdict != "verified") == {verdict: 3}


def test_restrict_recovers_a_public_key_and_never_replaces_a_secret(desk):
    assert desk("key", "restrict", "k.key").stdout == (desk / "k.pub").read_text()
    assert "--force" in desk.refusal("key", "restrict", "k.pub", "-o", "k.pub")
    assert "secret key" in desk.refusal("key", "restrict", "k.pub", "-f", "-o", "k.key")


@pytest.mark.parametrize("how", ["file", "id", "rename"])
def test_a_revoked_key_stops_verifying(desk, how):
    trusted = desk / "trusted"
    trusted.mkdir()
    assert "no public key" in desk.refusal("verify", "-t", trusted, "in")
    for name in "a.PUB", "notes.txt", "._a.pub":
        shutil.copy(desk / ("k.pub" if name == "a.PUB" else "k.key"), trusted / name)
    signed = desk.sign(pcap(stream(3)))
    assert desk.verify(signed, trust=trusted) == {"verified": 3}
    if how == "rename":
        shutil.copy(desk / "k.pub", trusted / "old.revoked")
    else:
        key = "k.pub" if how == "file" else show(desk, "k.pub")["key_id"]
        desk("key", "revoke", "--trust", trusted, "--reason", "lost\nkey: laptop", key)
    assert desk.verify(signed, trust=trusted, status=1) == {"unknown_key": 3}
    assert "revoked" in desk.report["flows"][0]["hint"]


@pytest.mark.parametrize("text", ["", "castsign revocation 1\nkee: " + "0" * 32, "0" * 32])
def test_a_revocation_that_is_not_understood_stops_the_load(desk, text):
    (desk / "bad.revoked").write_text(text)
    assert "bad.revoked: " in desk.refusal("verify", "-t", ".", "in")


def test_revocations_at_the_same_time_are_all_kept(desk):
    ids = [f"{number:032x}" for number in range(8)]
    with ThreadPoolExecutor(len(ids)) as pool:
        list(pool.map(lambda key: desk("key", "revoke", "-t", "all.revoked", key), ids))
    lines = (desk / "all.revoked").read_text().splitlines()
    assert sorted(line[5:] for line in lines if line.startswith("key: ")) == ids


def test_golden_files(desk, golden):
    keys = golden / "keys"
    facts = show(desk, keys / "headend.pub")
    assert (facts["key_name"], facts["not_after"]) == ("head end", "2099-01-01T00:00:00Z")
    assert facts["scope"] == ["source=192.0.2.0/24 destination=239.1.1.0/24:5000", "device=pump-*"]
    signed = desk.sign(pcap(stream(3)), key=keys / "headend.key")
    assert desk.verify(signed, trust=keys / "headend.pub") == {"verified": 3}
    assert desk.verify(signed, trust=keys, status=1) == {"unknown_key": 3}
