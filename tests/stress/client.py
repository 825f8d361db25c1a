"""Reaches a server as one tenant, or as a stranger with no key, over either protocol."""

import functools
import ssl

import grpc

from tests.e2e.harness import http
from tests.e2e.harness.metrics import Scrape
from tests.e2e.harness.server import open_channel


class Client:
    """With no `certificate` it speaks plaintext, and can have no key."""

    def __init__(self, server, certificate=None, key=None):
        self._address = server.address
        self.certificate = certificate
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._tls = self._credentials = None
        if certificate:
            self._tls = ssl.create_default_context(cafile=certificate)
            self._credentials = grpc.ssl_channel_credentials(certificate.read_bytes())
        if key:
            token = grpc.access_token_call_credentials(key)
            self._credentials = grpc.composite_channel_credentials(self._credentials, token)
        self.server = server.over(self.open_channel())  # On the one channel that lasts.

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.server.channel.close()

    @functools.cached_property
    def http_address(self):
        return self.server.http_address

    def with_key(self, key):
        """Another client of the same server."""
        other = Client(self.server, self.certificate, key)
        other.http_address = self.http_address  # A stranger could not ask for it.
        return other

    def reconnect(self):
        """Replaces the lasting channel with one that has made a single call."""
        self.server.channel.close()
        self.server = self.server.over(self.open_channel())
        self.server.status()

    def open_channel(self, **options):
        return open_channel(self._address, self._credentials, **options)

    def connect(self, first_bytes=b""):
        return http.Connection(self.http_address, first_bytes, self._tls)

    def encode(self, method, path, body=b"", **headers):
        return http.encode(method, path, body, **(self._headers | headers))

    def ask(self, method, path, body=b""):
        """One HTTP request, on a connection of its own."""
        with self.connect(self.encode(method, path, body)) as connection:
            return connection.read()

    def scrape(self):
        return Scrape(self.http_address, self._tls)
