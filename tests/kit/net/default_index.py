"""A LocalIndex that pip and uv take for PyPI itself, with no index setting: uv acts otherwise once it is given one.

They reach it as a machine behind a firm's proxy does. The proxy is on loopback, and answers for no other host.
"""

import os
import ssl
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from pypi_simple import PYPI_SIMPLE_ENDPOINT

from kit.index import IndexHandler, LocalIndex

HOST = urlsplit(PYPI_SIMPLE_ENDPOINT).hostname


@contextmanager
def default_index(folder):
    """Yields the index, and the variables that lead there."""
    folder.mkdir(parents=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority, certificate = _certificate(folder, "authority"), _certificate(folder, HOST, signer="authority")
    context.load_cert_chain(certificate, folder / f"{HOST}.key")

    class Handler(IndexHandler):
        def do_CONNECT(self):
            self.send_response(200 if self.path == f"{HOST}:443" else 403)
            self.end_headers()
            if self.path == f"{HOST}:443":
                with context.wrap_socket(self.connection, server_side=True) as tunnel:
                    type(self)(tunnel, self.client_address, self.server)

    with LocalIndex(folder / "wheels", handler=Handler) as index:
        trust = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(authority))
        # This machine's own pip.conf must not count.
        yield index, {"HTTPS_PROXY": index.url.removesuffix("/simple"), "PIP_CONFIG_FILE": os.devnull, **trust}


def _certificate(folder, name, signer=None):
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    if signer:
        command += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"]
        command += ["-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"]
    else:
        command += ["-addext", "keyUsage=keyCertSign"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem"
