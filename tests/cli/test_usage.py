"""What all commands share: help, option errors and the care of secret keys."""

import json
import re

import pytest

from .pcaps import pcap, stream


@pytest.mark.parametrize("words", [["sign"], ["key"], ["key", "show"]])
def test_help_takes_a_command(desk, words):
    assert desk(*words[:-1], "help", words[-1]).stdout == desk(*words, "--help").stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--colour", 'unknown option "--colour"'),
        ("-z", 'unknown option "-z"'),
        ("--force=yes", 'no value goes with "--force=yes"'),
        ("--name", "--name needs a value"),
    ],
)
def test_a_bad_option_points_to_the_commands_help(desk, option, message):
    said = desk.refusal("key", "restrict", option)
    assert said == f'castsign: {message}; see "castsign key restrict --help"\n'


def commands(desk, *words):
    text = desk(*words, "--help").stdout
    if " COMMAND " not in text.splitlines()[0]:
        yield words, text
        return
    for line in text.split("\n\n")[1].splitlines():
        yield from commands(desk, *words, line.split()[0])


def test_an_option_has_the_same_letter_in_every_command(desk):
    helps = dict(commands(desk))
    pairs = set(re.findall(r"^  (-\w), (--[\w-]+)", "".join(helps.values()), re.MULTILINE))
    letters = {long: short for short, long in pairs}
    assert len(letters) == len(pairs) and letters["--json"] == "-j"
    for words, text in helps.items():
        for long in letters.keys() & re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", text, re.MULTILINE):
            said = desk(*words, letters[long], "--help", "--help", status=None).stderr
            assert "unknown option" not in said, (words, long)


def test_a_letter_does_what_its_option_does(desk):
    desk("keygen", "-fs", "core", "k")
    assert json.loads(desk("key", "show", "-j", "k.pub").stdout)["scheme"] == "core"


@pytest.mark.parametrize("secret", ["k.key", "plant.master", "pump.key"])
@pytest.mark.parametrize(
    "command",
    [
        "sign -k k.key in -o",
        "verify -t k.pub in --output",
        "evidence extract -t k.pub -p 1 in -o",
        "oracle export -m plant.master --epochs 0 pump --force -o",
        "recv -o",
        "recv --report",
    ],
)
def test_no_output_replaces_a_secret_key(desk, command, secret):
    (desk / "in").write_bytes(pcap(stream(1)))
    desk("fleet", "init", "plant")
    desk("fleet", "enroll", "-m", "plant.master", "-s", "pq-hases", "pump")
    before = (desk / secret).read_bytes()
    assert f"{secret} is a secret key" in desk.refusal(*command.split(), secret)
    assert (desk / secret).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("verify -t k.pub in -o k.pub", "may be a key"),
        ("sign -k k.key in -o k.pub", "may be a key"),
        ("recv --report k.pub", "may be a key"),
        ("verify -t anchor in -o anchor", "is also an input"),
        ("verify -o anchor -t anchor in", "is also an input"),
        ("verify -t k.pub in -o in", "is also an input"),
        ("sign -k k.key in -o rsa.pem", "is a secret key"),
    ],
)
def test_no_output_replaces_what_is_trusted(desk, command, message):
    (desk / "in").write_bytes(pcap(stream(1)))
    (desk / "anchor").write_bytes((desk / "k.pub").read_bytes())
    (desk / "rsa.pem").write_text("-----BEGIN RSA PRIVATE KEY-----\n")
    before = {name: (desk / name).read_bytes() for name in ("k.pub", "anchor", "rsa.pem")}
    assert message in desk.refusal(*command.split())
    assert before == {name: (desk / name).read_bytes() for name in before}
