"""Sign-ins and `${NAME}`."""

from urllib.parse import quote

import pytest

from tests.server import Reply, redirect, table
from tests.sites import DETAIL, TABLE, all_rows, detail, rows_of

SECRET = "s3cr3t/key+9 z"


class Members:
    """Three pages behind a sign-in whose sessions last for `life` pages."""

    def __init__(self, server, life):
        self.sign_ins, self.life, self.left = 0, life, 0
        server.pages |= {"/login": self.login, "/p": self.page}

    def login(self, hit):
        if hit.method == "GET":
            return """<form action="/search"><input name=q></form>
                <form method=post><input type=hidden name=token value=t><input name=password></form>"""
        self.sign_ins += 1
        if hit.form != {"token": "t", "password": SECRET}:
            return "Wrong password"
        self.left = self.life
        return Reply("Welcome", headers={"Set-Cookie": f"session={self.sign_ins}"})

    def page(self, hit):
        if hit.headers["Cookie"] != f"session={self.sign_ins}" or not self.left:
            return redirect("/login")
        self.left -= 1
        number = int(hit.query["page"])
        return '<a class="logout"></a>' + table(rows_of(number) if number <= 3 else [])


@pytest.fixture
def members(project, server):
    project.env["PASSWORD"] = SECRET
    login = f'login = {{ url = "{server.url}/login", form = {{ password = "${{PASSWORD}}" }}, check = ".logout" }}'
    project.site(f'url = "{server.url}/p?page={{page}}"\n{login}\n{TABLE}')
    return Members(server, life=2)


def test_a_session_that_ends_is_renewed_and_ends_no_listing(project, members):
    project.crawl()
    assert project.rows() == all_rows(1, 2, 3) and members.sign_ins == 2


def test_a_wrong_password_fails_after_one_more_try(project, members):
    project.env["PASSWORD"] = "not the one"
    assert "check the name, the password" in project.crawl(code=1).err
    assert members.sign_ins == 2


def test_an_unset_secret_exits_2(project, server, members):
    del project.env["PASSWORD"]
    assert "login.form: ${PASSWORD} is not set" in project.crawl(code=2).err
    assert not server.hits


def test_a_secret_reaches_no_log_feed_or_database(project, server):
    def page(hit):
        if hit.query["key"] != SECRET:
            return 403
        number = int(hit.query.get("n", 1))
        onward = f'<a class="next" href="?key={quote(SECRET, safe="")}&n={number + 1}">more</a>'
        body = table([*rows_of(number), (f"echo {SECRET}", f"bad {SECRET}")]) + onward
        unchanged = hit.headers["If-None-Match"]
        return Reply(body, 304 if unchanged else 200, {"ETag": '"1"'}) if number < 3 else 500

    project.env["KEY"] = SECRET
    server.pages["/"] = page
    project.site(f'url = "{server.url}/?key=${{KEY}}"\npages = {{ next = "a.next" }}\n{TABLE}')
    shown = "".join(project.crawl("-L", "DEBUG", "-o", "rows.csv", code=3).text for _ in range(2))
    shown += project.run("try", "s").text + project.run("status").text + (project.path / "rows.csv").read_text()
    assert "s3cr3t" not in shown and "${KEY" in shown
    assert all(
        b"s3cr3t" not in path.read_bytes() for path in project.database.parent.glob("*.sqlite*") if path.is_file()
    )
    assert set(all_rows(1, 2)) < set(project.rows())


def test_headers_bodies_and_cookies_stay_with_their_host(project, server, other_server):
    project.env["KEY"] = SECRET
    other_server.pages["*"] = lambda hit: detail(hit.path, 1)
    listing = f'<a href="{other_server.url}/direct">x</a><a href="/via?key={quote(SECRET)}">x</a>'
    server.pages |= {
        "/list": Reply(listing, headers={"Set-Cookie": "k=1"}),
        "/via": redirect(f"{other_server.url}/via"),
    }
    project.site(
        f'url = "{server.url}/list"\nfollow = {{ links = "a", hosts = ["127.0.0.2"] }}\n'
        f'request = {{ headers = {{ X-Key = "${{KEY}}" }}, json = {{ key = "${{KEY}}" }} }}\n{DETAIL}'
    )
    project.crawl()
    assert project.rows("name") == [("/direct",), ("/via",)]
    assert {hit.headers["X-Key"] for hit in server.hits if hit.path != "/robots.txt"} == {SECRET}
    server.pages["/list"] = redirect(f"{other_server.url}/post", 307)
    project.crawl(code=1)
    assert not any("s3cr3t" in str(hit.headers) or hit.headers["Cookie"] or hit.body for hit in other_server.hits)


def test_a_secret_in_a_path_is_masked_in_the_key(project, server):
    project.env["TOKEN"] = "tok/en+abc==XYZ"
    server.pages["*"] = "<h1>x</h1>"
    project.site(f'url = "{server.url}/a/${{TOKEN}}/x"\nfields.name = "h1"')
    project.crawl()
    assert project.rows("_key") == [(f'["{server.url}/a/${{TOKEN:key}}/x"]',)]
    assert "nothing to change" in project.run("reread", "s", code=0).out


def test_a_password_before_the_host_is_refused_unseen(project, server):
    project.env["TOKEN"] = "hunter2!pw@home"
    project.site(f'url = "{server.url.replace("//", "//me:${TOKEN}@")}/"\nfields.name = "h1"')
    shown = project.crawl(code=2).text
    assert "headers.Authorization" in shown and "hunter2" not in shown


def test_a_reject_quotes_no_piece_of_a_secret(project, server):
    project.env["TOKEN"] = "sesame7/open"
    server.pages["/"] = lambda hit: table([("a", hit.query["token"])])
    project.site(f'url = "{server.url}/?token=${{TOKEN}}"\n{TABLE}')
    assert "sesame" not in project.crawl(code=3).text
    assert project.sql("SELECT raw, reason FROM rejects") == [("${TOKEN}", "it holds a secret")]
