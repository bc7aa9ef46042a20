"""Keys that tell requests apart just as Scrapy's default fingerprint does, in a fraction of its time."""

from collections.abc import Callable
from hashlib import sha1
from json.encoder import encode_basestring_ascii as quoted

from scrapy import Request
from scrapy.utils.request import RequestFingerprinter, RequestFingerprinterProtocol

from qda_crawler.canonical import bare_page, canonical_url


def key_function(fingerprinter: RequestFingerprinterProtocol, stored: bool) -> Callable[[Request], bytes]:
    """Return the quickest function whose keys are equal exactly when this fingerprinter's results are.

    Keys that are `stored` in a job's folder are the fingerprints themselves, as Scrapy's filter has them.
    """
    if type(fingerprinter) is RequestFingerprinter:
        # The recipe is Scrapy's to change in any release. Nothing requests this address.
        sample = Request("http://localhost/a?c=1&b=2#d", method="POST", body=b"e", headers={"Accept": "f"})
        if default_fingerprint(sample) == fingerprinter.fingerprint(sample):
            return default_fingerprint if stored else default_key
    return fingerprinter.fingerprint


def default_key(request: Request) -> bytes:
    if request.method != "GET" or request.body:
        return default_fingerprint(request)
    url = request.url
    if bare_page(url) and "/." not in url:  # most do, and then `meta` need not be built
        return url.encode()
    return (url if request.meta.get("verbatim_url") else canonical_url(url)).encode("utf-8", "surrogatepass")


def default_fingerprint(request: Request) -> bytes:
    """Scrapy's default fingerprint, byte for byte."""
    url = quoted(request.url if request.meta.get("verbatim_url") else canonical_url(request.url))
    body, method = request.body.hex(), quoted(request.method)
    return sha1(f'{{"body": "{body}", "headers": {{}}, "method": {method}, "url": {url}}}'.encode()).digest()
