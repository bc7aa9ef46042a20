"""Scrapy's default request fingerprint, byte for byte, in a fraction of its time."""

from collections.abc import Callable
from hashlib import sha1
from json.encoder import encode_basestring_ascii as quoted

from scrapy import Request
from scrapy.utils.request import RequestFingerprinter, RequestFingerprinterProtocol

from qda_crawler.canonical import canonical_url


def fingerprint_function(fingerprinter: RequestFingerprinterProtocol) -> Callable[[Request], bytes]:
    """Return the quickest function that gives this fingerprinter's results."""
    if type(fingerprinter) is RequestFingerprinter:
        # The recipe is Scrapy's to change in any release. Nothing requests this address.
        sample = Request("http://localhost/a?c=1&b=2#d", method="POST", body=b"e", headers={"Accept": "f"})
        if default_fingerprint(sample) == fingerprinter.fingerprint(sample):
            return default_fingerprint
    return fingerprinter.fingerprint


def default_fingerprint(request: Request) -> bytes:
    url = quoted(request.url if request.meta.get("verbatim_url") else canonical_url(request.url))
    body, method = request.body.hex(), quoted(request.method)
    return sha1(f'{{"body": "{body}", "headers": {{}}, "method": {method}, "url": {url}}}'.encode()).digest()
