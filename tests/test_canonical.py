import random

import pytest
from w3lib.url import canonicalize_url

from qda_crawler import canonical
from qda_crawler.canonical import canonical_url

# In each list the common parts come first and are picked more often.
SCHEMES = ["http://", "https://", "HTTP://", "ftp://", "http:///", " https://", "file://"]
HOSTS = [
    *["example.org", "a.b-c.de", "127.0.0.1", "localhost", "x_y.mx", "Example.ORG", "a..org", "example.org."],
    *[
        "127.1",
        "0x7f.0.0.1",
        "010.0.0.1",
        "1.2.3.256",
        "a.0xf",
        "a.0x",
        "a.1",
        "[::0:1]",
        "bücher.de",
        "u:p@a.org",
    ],
    *["%61.org", "", ".", "-"],
]
PORTS = ["", ":8080", ":80", ":443", ":", ":0", ":080", ":64999", ":65535", ":65536"]
PATH_PARTS = [
    *[
        "/",
        "a",
        "B7",
        "-",
        ".html",
        "%20",
        "%C3%A9",
        ".",
        "..",
        "/./",
        "/../",
        "//",
        "%2e",
        "%2F",
        "%2f",
        "%25",
    ],
    *["%41", "%c3", "%3B", "%3F", "%23", "%", "%2", ";", ";x=1", "é", " ", "\\", "\n", "\t", "\x7f"],
    *"!\"$&'()*+,:<=>@[]^_`{|}~",
]
QUERY_PARTS = [
    *[
        "a=1",
        "&",
        "b=2",
        "&",
        "=",
        "a",
        "a-",
        "a.b",
        "10",
        "%20",
        "+",
        "%2B",
        "%26",
        "%3d",
        "%41",
        "%7E",
        "%ff",
    ],
    *["%", "%2", "%%20", "%2520", "é", " ", "\n", "/.", "\x00"],
    *"!\"$'()*,/:;<>?@[\\]^_`{|}~",
]
FRAGMENTS = ["", "#top", "#", "#/a?b=1#c", "#é", "#a b"]


def odd_url(rng):
    def pick(parts):
        return parts[int(len(parts) * rng.random() ** 4)] if rng.random() < 0.9 else rng.choice(parts)

    def random_text(parts):
        return "".join(pick(parts) for _ in range(rng.randrange(7)))

    slash = "/" if rng.random() < 0.9 else ""
    path = slash + random_text(PATH_PARTS)
    query = f"?{random_text(QUERY_PARTS)}" if rng.random() < 0.6 else ""
    return f"{pick(SCHEMES)}{pick(HOSTS)}{pick(PORTS)}{path}{query}{pick(FRAGMENTS)}"


def outcome(function, url):
    try:
        return function(url)
    except ValueError as error:
        return str(error)


def test_odd_urls_get_w3libs_result_or_its_error():
    rng = random.Random(1)
    for url in (odd_url(rng) for _ in range(20_000)):
        assert outcome(canonical_url, url) == outcome(canonicalize_url, url), url


@pytest.mark.parametrize(
    "template", ["http://a.org/x{}y", "http://a.org/?x{}=1&x=y{}&x0=", "http://a{}/", "http://a.org/#{}"]
)
def test_every_character_and_escape_gets_w3libs_result(template):
    for byte in range(256):
        for text in (chr(byte), f"%{byte:02X}", f"%{byte:02x}"):
            url = template.replace("{}", text)
            assert outcome(canonical_url, url) == outcome(canonicalize_url, url), url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://example.de/a/b.html", "https://example.de/a/b.html"),
        ("http://127.0.0.1:54321/a%20b#top", "http://127.0.0.1:54321/a%20b"),
        ("https://example.org/?page=2&a-b=1&a=3", "https://example.org/?a=3&a-b=1&page=2"),
        ("https://example.org/?q=a%20b/c&&flag", "https://example.org/?flag=&q=a+b%2Fc"),
        ("https://example.org/?", "https://example.org/"),
    ],
)
def test_common_urls_do_not_call_w3lib(url, expected, monkeypatch):
    monkeypatch.delattr(canonical, "canonicalize_url")
    assert canonical_url(url) == expected
