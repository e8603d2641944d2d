"""What the command line says when it is aimed wrongly."""

import subprocess

import pytest

from harness.broker import Stoa

pytestmark = pytest.mark.stoa_only


def test_a_wrong_address_gets_the_advice_that_fits(broker, tmp_path):
    (tmp_path / "plain").mkdir()
    plain = Stoa(tmp_path / "plain")
    advice = {
        f"http://{broker.http_address}": "with https://",
        f"https://{broker.http_address}": "--ca-cert",
        f"https://{plain.http_address}": "with http://",
        f"http://{plain.bootstrap}": "Kafka port",
        f"http://127.0.0.1:{plain.spare_port}": "start one",
    }
    try:
        plain.start()
        for url, expected in advice.items():
            done = subprocess.run(
                [broker.binary, "topic", "list", "--url", url], capture_output=True, text=True
            )
            assert expected in done.stderr
    finally:
        plain.kill()
