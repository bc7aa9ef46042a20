"""Builds the request that submits a form, as a browser would send it."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urldefrag, urlencode, urlsplit

from scrapy import Request

from qda_crawler.crawl.paging.plan import Listing, SitePlan
from qda_crawler.items import Submission


def submit(plan: SitePlan, listing: Listing, form: Submission, values: Mapping[str, Any]) -> Request:
    """`values` replace the form's own inputs of the same name."""
    inputs = [*((name, value) for name, value in form.inputs if name not in values), *values.items()]
    encoding = "utf-8" if "16" in form.encoding or "32" in form.encoding else form.encoding
    query = urlencode(inputs, doseq=True, encoding=encoding, errors="xmlcharrefreplace")
    if form.method == "GET":
        request = plan.link_request(listing, urlsplit(form.action)._replace(query=query).geturl())
    else:
        request = plan.link_request(listing, form.action).replace(method="POST", body=query)
        request.headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
    return sent_from(form.page_url, request)


def sent_from(page_url: str, request: Request) -> Request:
    """Add the headers with which a browser submits a form. Sites check them against forged requests."""
    origin = _origin(page_url)
    # The rest of the address may hold a secret, which must not reach another host.
    request.headers.setdefault("Referer", urldefrag(page_url).url if origin == _origin(request.url) else f"{origin}/")
    if request.method != "GET":
        request.headers.setdefault("Origin", origin)
    return request


def _origin(url: str) -> str:
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].removesuffix(default_port)}"
