"""The site files and pages that many tests start from."""

from tests.server import table

TABLE = """
table = "#t"
key = ["name"]
[fields]
name = { column = "Name" }
value = { column = "Value", type = "number" }
"""
DETAIL = """
key = ["name"]
[fields]
name = ".name"
value = { select = ".value", type = "number" }
"""


def rows_of(number, size=2):
    return [(f"r{number}-{place}", number * 100 + place) for place in range(size)]


def all_rows(*numbers):
    return sorted(row for number in numbers for row in rows_of(number))


def numbered(server, count, extra=""):
    """Serve /p?page=1 to `count`, and give the site file for them."""
    server.pages |= {f"/p?page={number}": table(rows_of(number)) for number in range(1, count + 1)}
    return f'url = "{server.url}/p?page={{page}}"\n{extra}\n{TABLE}'


def linked(server, count, extra=""):
    """Serve /p1 to /p`count`, each with a next link but the last, and give the site file for them."""
    for number in range(1, count + 1):
        onward = f'<a class="next" href="/p{number + 1}">more</a>' * (number < count)
        server.pages[f"/p{number}"] = table(rows_of(number)) + onward
    return f'url = "{server.url}/p1"\npages = {{ next = "a.next" }}\n{extra}\n{TABLE}'


def detail(name, value):
    return f'<h1 class="name">{name}</h1><p class="value">{value}</p>'


def links(names):
    return "".join(f'<a class="item" href="/d/{name}">{name}</a>' for name in names)


def details(server, values, follow="", extra=""):
    """Serve /list and a page /d/NAME for each value, and give the site file for them."""
    server.pages["/list"] = links(values)
    server.pages |= {f"/d/{name}": detail(name, value) for name, value in values.items()}
    return f'url = "{server.url}/list"\nfollow = {{ links = "a.item"{", " * bool(follow)}{follow} }}\n{extra}\n{DETAIL}'


def framed(content):
    """Put the content between a menu and a footer, as all pages of one site have them."""
    menu = '<nav class="menu"><a href="/">Start</a> <a href="/about">About</a></nav>'
    head = '<title>Market</title><link rel="stylesheet" href="/site.css">'
    return f'<html><head>{head}</head><body>{menu}<main id="content">{content}</main><footer id="foot">Imprint</footer>'
