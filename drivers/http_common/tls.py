"""The certificate authorities to trust: those in SSL_CERT_FILE and SSL_CERT_DIR, or else httpx's defaults."""

import functools
import os
import ssl


def context_for(scheme: str) -> ssl.SSLContext:
    if scheme != "https":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Never used, so it loads no certificates.
    return _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loading certificates blocks the loop for tens of milliseconds, so it is done once."""
    import httpx

    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    return httpx.create_ssl_context()
