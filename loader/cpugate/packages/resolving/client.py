"""HTTP with pip's settings. A request that fails is an error, and never an empty answer."""

from __future__ import annotations

import os
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import cast

import httpx2
from unearth import Link
from unearth.auth import MultiDomainBasicAuth
from unearth.collector import is_secure_origin
from unearth.fetchers import Fetcher, PyPIClient

from cpugate._files import cause
from cpugate.errors import ConfigError
from cpugate.packages.resolving.settings import Settings

_PASSING_STATUSES = (429, 500, 502, 503, 504)
_FIRST_PAUSE_SECONDS = 0.1


class FetchError(ConfigError):
    def __init__(self, url: str, why: str, status: int = 0) -> None:
        super().__init__(f"{Link(url).redacted}: {why}")
        self.status = status  # HTTP's, or 0 if there was no answer


class Client:
    def __init__(self, settings: Settings) -> None:
        self._retries = settings.retries
        places = [*settings.indexes, *settings.find_links]
        try:
            self._session = PyPIClient(
                auth=MultiDomainBasicAuth(prompting=False, index_urls=places),
                trusted_hosts=settings.trusted_hosts,
                verify=_tls_context(settings),
                proxy=settings.text("proxy") or None,
                timeout=settings.timeout,
                follow_redirects=True,
            )
        except (OSError, ValueError, ImportError) as error:
            raise ConfigError(f"pip's proxy or certificates can't be used: {error}") from None

    def close(self) -> None:
        self._session.close()

    def is_trusted(self, url: str) -> bool:
        """pip takes no index over plain HTTP, unless it is local or a `trusted-host`."""
        return is_secure_origin(cast(Fetcher, self._session), Link(url))

    @contextmanager
    def get(self, url: str, accept: str = "*/*") -> Iterator[httpx2.Response]:
        """Its body is still to be read. Raises FetchError, also for what reading it meets."""
        try:
            with closing(self._response(url, accept)) as response:
                if not response.is_success:
                    why = f"HTTP {response.status_code} {response.reason_phrase}"
                    raise FetchError(url, why, response.status_code)
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise FetchError(url, cause(error) or type(error).__name__) from None

    def _response(self, url: str, accept: str) -> httpx2.Response:
        request = self._session.build_request("GET", url, headers={"Accept": accept})
        for attempt in range(self._retries):
            try:
                response = self._session.send(request, stream=True)
                if response.status_code not in _PASSING_STATUSES:
                    return response
                response.close()
            except (httpx2.NetworkError, httpx2.RemoteProtocolError):
                pass  # the last try raises it
            time.sleep(_FIRST_PAUSE_SECONDS * 2**attempt)
        return self._session.send(request, stream=True)


def _tls_context(settings: Settings) -> ssl.SSLContext:
    bundle = settings.text("cert") or os.environ.get("REQUESTS_CA_BUNDLE")
    bundle = bundle or os.environ.get("CURL_CA_BUNDLE")
    if bundle:
        context = ssl.create_default_context(cafile=os.path.expanduser(bundle))
    else:
        context = httpx2.create_ssl_context()
    if own_certificate := settings.text("client-cert"):
        context.load_cert_chain(os.path.expanduser(own_certificate))
    return context
