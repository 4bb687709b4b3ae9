"""The golden files of the wire format."""

import shutil

import pytest


@pytest.fixture(scope="session")
def wire(golden, castsign, tmp_path_factory):
    """A private copy of tests/golden/wire, with DEVICE.commitments for each HASES device."""
    folder = tmp_path_factory.mktemp("golden") / "wire"
    shutil.copytree(golden / "wire", folder)
    for secret in [*folder.glob("*.key"), folder / "fleet.master"]:
        secret.chmod(0o600)
    for device in "pq-hases", "la-hases", "hy-hases":
        export = "oracle", "export", "--master", "fleet.master", "--epochs", "0-7"
        castsign(*export, device, "-o", f"{device}.commitments", cwd=folder)
    return folder
