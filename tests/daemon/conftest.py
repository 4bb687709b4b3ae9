import pytest


@pytest.fixture
def check(castsign, castsignd, tmp_path):
    """Runs `castsignd --check` on a text, beside k.key and k.pub."""
    castsign("keygen", "k", cwd=tmp_path)

    def run(text, status=0, **options):
        path = tmp_path / "c.conf"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return castsignd("-c", path, "--check", status=status, **options)

    return run
