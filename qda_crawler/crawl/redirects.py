"""Downloader middlewares that decide where a redirect may lead."""

from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.http import Response

from qda_crawler.crawl.failures import OffsiteError
from qda_crawler.extract.links import host_of, within, without_anchor

#: In `meta`: the hosts that the request may go to.
HOSTS = "qda_hosts"
#: In `meta`: the headers that only the request's first host may see.
PRIVATE_HEADERS = "qda_private_headers"


class HostGuard:
    """Keeps a site file's requests on its hosts, and their headers and bodies with the host they are for."""

    def process_request(self, request: Request) -> None:
        hosts, history = request.meta.get(HOSTS), request.meta.get("redirect_urls")
        if hosts is None:
            return
        if not within(request.url, hosts):
            host = host_of(request.url) or urlsplit(request.url).netloc
            raise OffsiteError(f'it leads to another host; if "{host}" is part of the site, add it to follow.hosts')
        if not history:
            return
        first = history[0]
        if host_of(first) != host_of(request.url) or (first.startswith("https") and request.url.startswith("http:")):
            if request.body:
                raise OffsiteError(f"it asks for the request's body to be sent on to {request.url}; put that in url")
            for name in request.meta.get(PRIVATE_HEADERS, ()):
                request.headers.pop(name, None)


class RefreshMiddleware(MetaRefreshMiddleware):
    """A page that reloads itself, as live boards do, is no redirect. Most pages need no decoding to tell."""

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Request | Response:
        if b"refresh" not in response.body[:8192].lower():
            return response
        result = super().process_response(request, response)
        reloads = isinstance(result, Request) and without_anchor(result.url) == without_anchor(request.url)
        return response if reloads and b"Set-Cookie" not in response.headers else result
