"""A Stoa with TLS on every port, which requires a login."""

import socket
from pathlib import Path
from urllib.parse import quote

from harness.broker import Stoa
from harness.process import run


def password(user: str) -> str:
    return f"p=ss,w:rd-{user}"


class SecuredStoa(Stoa):
    """Its commands log in as the admin `root`."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.certificate = directory / "certificate.pem"
        self._key = directory / "key.pem"
        self.url = f"https://{self.http_address}"
        self.renew_certificate()

    def renew_certificate(self) -> None:
        """Writes a new self-signed one."""
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
        names = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        run([*f"{request} {names}".split(), "-keyout", str(self._key), "-out", str(self.certificate)])

    def _command(self) -> list[str]:
        tls = ["--tls-cert", str(self.certificate), "--tls-key", str(self._key)]
        return [*super()._command(), *tls, "--require-auth"]

    def _probe(self) -> None:
        socket.create_connection(("127.0.0.1", self.port + self.shards), timeout=5).close()

    def create_first_admin(self) -> None:
        super().cli(
            "user", "create", "root", "--admin", f"--ca-cert={self.certificate}", stdin=password("root")
        )

    def cli(self, *arguments: str, stdin: str = "") -> str:
        url = f"https://root:{quote(password('root'))}@{self.http_address}"
        return run([self.binary, *arguments, "--url", url, f"--ca-cert={self.certificate}"], stdin).stdout

    def create_user(self, name: str, *grants: str) -> None:
        """Each grant is what follows the name in `stoa acl add`."""
        self.cli("user", "create", name, stdin=password(name))
        for grant in grants:
            self.cli("acl", "add", name, *grant.split())

    def kafka_settings(self, library: str, user: str, mechanism: str = "SCRAM-SHA-512") -> dict[str, str]:
        """Java's property names for Java, and librdkafka's for the rest."""
        common = {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism}
        if library != "java":
            login = {"sasl.username": user, "sasl.password": password(user)}
            return common | login | {"ssl.ca.location": str(self.certificate)}
        module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
        return common | {
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self.certificate),
            "sasl.jaas.config": f"org.apache.kafka.common.security.{module} required "
            f'username="{user}" password="{password(user)}";',
        }
