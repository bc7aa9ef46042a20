"""Every recipe in the manual, run against a site of its shape."""

import gzip
import re
from datetime import date
from pathlib import Path

import pytest

from tests.files import pdf, xlsx
from tests.server import Reply, redirect, table

MANUAL = (Path(__file__).parent.parent / "docs" / "recipes.md").read_text(encoding="utf-8")
RECIPES = {section.partition("\n")[0]: section for section in MANUAL.split("\n## ")[1:]}


def grain(region, price):
    return f"""<table id="prices"><tr><th rowspan=2>Region<th colspan=2>Preis<tr><th>Tief<th>Mittel
        <tr><td>{region}<td>1<td>{price}</table>"""


def station(code, cells):
    return f"""<h1>Levels on <time>March 5, 2025</time></h1><p class="count">2 stations</p>
        <div class="station"><a href="/s/{code}">Station</a>{cells}</div>"""


def rates(usd, chf):
    return table([("Central", usd, chf, "-")], ("Bank", "USD", "CHF", "Note")).replace('id="t"', "class=rates")


def meters(hit):
    if hit.headers["Authorization"] != "Bearer key-0123456789":
        return 401
    return {
        "/api/meters": {"data": [{"id": "m1", "reading": {"kwh": 10.5}}], "meta": {"next": "a=", "count": 2}},
        "/api/meters?after=a%3D": {"data": [{"id": "m2", "reading": None}], "meta": {"next": None, "count": 2}},
    }[hit.target]


def permits(hit):
    district, start = hit.form["district"], int(hit.form["start"])
    rows = [(f"{district[0]}-{start}", f"{120 + start} m²")] if start < {"Old Town": 40, "Docks": 20}[district] else []
    return table(rows, ("No.", "Area"), "results")


def licences(hit):
    county, _, page = hit.form.get("__VIEWSTATE", "").partition(":")
    if hit.form.get("__EVENTARGUMENT") != "Page$Next":
        county, page = hit.form.get("ctl00$County"), 0
    page = int(page) + 1
    grid = table([(f"{county[0]}-{page}", 40 * page)], ("Licence", "Seats"), "grid") if county else ""
    onward = """<a href="javascript:__doPostBack('grid','Page$Next')">Next</a>""" * ((county, page) == ("Essex", 1))
    return f"""<form id=aspnetForm method=post><input type=hidden name=__VIEWSTATE value="{county}:{page}">
        <input name="ctl00$County">{grid}{onward}</form>"""


def monthly_prices(month, price):
    return xlsx(
        Notes=[["Made up"]], Prices=[["Month", date(2025, month, 1)], [], ["Region", "Price"], ["North", price]]
    )


def login(hit):
    if hit.form == {"token": "t1", "user": "analyst", "password": "pass word&1"}:
        return redirect("/members/prices", Set_Cookie="session=1")
    return "<form method=post><input type=hidden name=token value=t1><input name=user><input name=password></form>"


def sites(url):
    schools = "".join(f"<url><loc>{url}{path}</loc></url>" for path in ("/schools/1", "/schools/2", "/about"))
    return {
        "Numbered pages": {
            "/grain/2024?page=1": grain("Nord", "1.204,5"),
            "/grain/2024?page=2": grain("Süd", "198,00"),
            "/grain/2025?page=1": grain("Nord", "1.250<sup>3</sup>"),
        },
        "Cards and a next link": {
            "/stations": station("0071", '<b class="level">2.40 m</b><b class="flow">310</b>')
            + '<a rel=next href="?p=2">',
            "/stations?p=2": station("0072", '<b class="level">Offline</b>'),
        },
        "Detail pages": {
            "/funds": '<a class="fund" href="/f/1">1</a><a class="next" href="/funds/2">more</a>',
            "/funds/2": '<a class="fund" href="/f/2">2</a>',
            "/f/1": '<p class="isin">XS01<p class="aum">$3.4 billion',
            "/f/2": '<p class="isin">XS02<p class="aum">$870M',
        },
        "Fields from the listing and from the detail page": {
            "/ports": table(
                [('<a href="/e">Eastport</a>', 14), ('<a href="/w">Westport</a>', 3)], ("Port", "Ships today")
            ),
            "/e": '<p id="depth">12.5 m',
            "/w": '<p id="depth">8 m',
        },
        "A whole section of a site": {
            "/atlas/": '<h1>Atlas</h1><a href="north">North</a><a href="/shop">Shop</a>',
            "/atlas/north": '<a href="h">H</a><a href="h?theme=dark">H</a><a href="h/print">Print</a>',
            "/atlas/h": '<h1 class="place">Highfield</h1><p class="population">12,400</p><a href="l">L</a>',
            "/atlas/l": '<h1 class="place">Lakeside</h1><p class="population">880</p><a href="./">Up</a>',
            "*": 500,
        },
        "A sitemap": {
            "/robots.txt": f"User-agent: *\nAllow: /\nSitemap: {url}/map.xml.gz",
            "/map.xml.gz": Reply(gzip.compress(f"<urlset>{schools}</urlset>".encode())),
            "/schools/1": "<h1>Hill School</h1><dl><dt>Staff<dd>30<dt>Pupils<dd>412</dl>",
            "/schools/2": "<h1>Vale School</h1><dl><dt>Pupils<dd>1,030</dl>",
        },
        "Years as columns": {
            "/trade": """<table id="trade"><tr><th rowspan=2><th colspan=2>Export<th colspan=2>Import
                <tr><th>2023<th>2024<th>2023<th>2024<tr><th>Exampleland<td>1<td>2<td>3<td>4</table>"""
        },
        "One URL a day": {"/rates/2024/01/05": rates("1.09", "x"), "/rates/2024/01/08": rates("1.10", "0.93")},
        "A JSON API with a cursor and a key": {"/api/meters": meters},
        "An API that pages by its Link header": {
            "/api/repos": Reply('[{"name": "tides", "stars": 340}]', headers={"Link": '</api/repos?p=2>; rel="next"'}),
            "/api/repos?p=2": [{"name": "maps", "stars": 12}],
        },
        "JSON inside a page": {"/exchange": '<script id="state">{"rates": {"USD": 1.1, "GBP": 0.9}}</script>'},
        "A CSV file": {
            "/preise.csv": Reply(
                "Preise 2024\n\nRegion;Preis\nNord;1.234,5\nSüd;987\n".encode("cp1252"),
                headers={"Content-Type": "application/octet-stream"},
            )
        },
        "One workbook a month": {
            "/downloads": '<a href="1.xlsx">January</a><a href="2.xlsx">February</a>',
            "/1.xlsx": monthly_prices(1, 201.5),
            "/2.xlsx": monthly_prices(2, 204),
        },
        "A table in a PDF": {
            "/report.pdf": pdf([[["Port", "Tonnes"], row] for row in (["Eastport", "1,400"], ["Westport", "310"])])
        },
        "A search form": {"/permits": permits},
        "A form with a token, and ASP.NET paging": {"/Licences.aspx": licences},
        "Behind a sign-in": {
            "/login": login,
            "/members/prices": lambda hit: (
                '<a class="logout"></a>' + table([("A", "51.70")], ("Grade", "Price"))
                if hit.headers["Cookie"] == "session=1"
                else redirect("/login")
            ),
        },
        "A spider in Python": {"/tides.txt": "Eastport;4.2 m"},
    }


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(project, server, title):
    language, source = re.search(r"```(toml|python)\n(.*?)```", RECIPES[title], re.DOTALL).groups()
    lines = [line for line in RECIPES[title].splitlines() if line.startswith("| ")]
    columns, *expected = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines)
    name = "s" if language == "toml" else "tides"
    project.write(f"sites/{name}.{language.replace('python', 'py')}", source.replace("https://example.org", server.url))
    project.env |= {"API_KEY": "key-0123456789", "PORTAL_USER": "analyst", "PORTAL_PASSWORD": "pass word&1"}
    server.pages = sites(server.url)[title]
    project.crawl(name=name)
    stored = project.rows(", ".join(columns), name)
    assert [["" if cell is None else str(cell) for cell in row] for row in stored] == expected
    assert project.last_run("rejects") == 0
    project.crawl(name=name)
    assert project.last_run("rows_added + rows_changed + rows_removed") == 0
