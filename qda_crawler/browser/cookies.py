"""Copies cookies from Scrapy's jar to the browser, and copies the changed ones back."""

from email.utils import formatdate
from http.cookiejar import Cookie
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from qda_crawler.browser import OWN_COOKIES
from qda_crawler.browser.devtools import Message


def request_jar(crawler: Crawler, request: Request) -> CookieJar | None:
    if request.meta.get("dont_merge_cookies"):
        return None
    try:
        middleware = crawler.get_downloader_middleware(CookiesMiddleware)
    except RuntimeError:
        return None
    return middleware.jars[request.meta.get("cookiejar")] if middleware else None


def for_browser(jar: CookieJar | None, request: Request) -> list[Message]:
    """Return the request's own cookies and the whole jar, because the page may call other paths and hosts."""
    host = urlsplit(request.url).hostname or ""
    cookies = [_from_jar(cookie, host) for cookie in jar or () if not cookie.is_expired()]
    header = request.headers.to_unicode_dict().get("Cookie", "")
    own = dict(pair.strip().partition("=")[::2] for pair in header.split(";") if "=" in pair)
    if jar is None and isinstance(request.cookies, dict):
        own |= {str(name): str(value) for name, value in request.cookies.items()}
    known = {cookie["name"] for cookie in cookies if _domain_matches(cookie["domain"], host)}
    # A site file's cookie comes last, and so replaces one of the same name that the site has set.
    known -= {pair.partition(b"=")[0].strip().decode() for pair in request.meta.get(OWN_COOKIES, b"").split(b";")}
    extra = ({"name": name, "value": value, "domain": host, "path": "/"} for name, value in own.items())
    return cookies + [cookie for cookie in extra if cookie["name"] not in known]


def changes(before: list[Message], after: list[Message]) -> list[Message]:
    """Return the cookies that were set or changed. Those that were removed are returned as expired."""
    old, new = ({(c["domain"], c["path"], c["name"]): c for c in cookies} for cookies in (before, after))
    changed = [cookie for key, cookie in new.items() if key not in old or old[key]["value"] != cookie["value"]]
    return changed + [cookie | {"expires": 1} for key, cookie in old.items() if key not in new]


def store(jar: CookieJar, cookies: list[Message]) -> None:
    for cookie in cookies:
        url = f"https://{cookie['domain'].lstrip('.')}/"
        jar.extract_cookies(Response(url, headers={"Set-Cookie": _set_cookie_header(cookie)}), Request(url))


def set_cookie_headers(cookies: list[Message], url: str) -> list[str]:
    host = urlsplit(url).hostname or ""
    return [_set_cookie_header(cookie) for cookie in cookies if _domain_matches(cookie["domain"], host)]


def _domain_matches(domain: str, host: str) -> bool:
    return domain == host or (domain.startswith(".") and f".{host}".endswith(domain))


def _from_jar(cookie: Cookie, host: str) -> Message:
    # The jar stores a host without a dot, such as localhost, as HOST.local.
    is_dotless = cookie.domain in {f"{host}.local", "localhost.local"}
    return {
        "name": cookie.name,
        "value": cookie.value or "",
        "domain": cookie.domain.removesuffix(".local") if is_dotless else cookie.domain,
        "path": cookie.path or "/",
        "secure": cookie.secure,
    } | ({"expires": cookie.expires} if cookie.expires else {})


def _set_cookie_header(cookie: Message) -> str:
    parts = [f"{cookie['name']}={cookie['value']}", f"Path={cookie['path']}"]
    if cookie["domain"].startswith("."):
        parts.append(f"Domain={cookie['domain']}")
    if cookie.get("expires", -1) > 0:
        parts.append(f"Expires={formatdate(cookie['expires'], usegmt=True)}")
    if cookie.get("secure"):
        parts.append("Secure")
    return "; ".join(parts)
