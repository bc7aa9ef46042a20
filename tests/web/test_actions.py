"""Running, stopping, editing, correcting and deleting a site."""

import threading

from tests.project import wait_until
from tests.server import table
from tests.sites import TABLE, details, numbered

EDIT = "/sites/s/edit"
VALUES = {"rye": 11, "oats": 22, "spelt": 33, "barley": 44, "wheat": 55}


def form_of(page):
    return {one.attrib["name"]: one.attrib["value"] for one in page.css("main form.card input[type=hidden]")}


def test_a_run_can_be_stopped_and_outlives_the_app(project, server, serve):
    names, gate = {f"n{number}": number for number in range(200)}, threading.Event()
    project.site(details(server, names, extra="settings = { CONCURRENT_REQUESTS = 1 }"))
    server.pages = {
        "/list": server.pages["/list"],
        "*": lambda hit: gate.wait(0.1) * "" + f'<p class="name">{hit.path}<p class="value">1',
    }
    app = serve()
    for _ in range(2):
        app.post("/sites/s/run")
    assert app.state() in ("starting", "running")
    app.wait_for(lambda state: state == "running" and project.rows())
    assert "being crawled" in app.post("/sites/s/delete", 409, name="s").text
    app.post("/sites/s/stop")
    assert app.wait_for_end() == "partial" and "on request" in project.last_run("reason")
    app.post("/sites/s/run")
    app.wait_for(lambda state: state == "running")
    app.close()
    gate.set()
    wait_until(lambda: project.last_run() != "running")
    assert project.sql("SELECT status FROM runs") == [("partial",), ("ok",)] and len(project.rows()) == 200


def test_due_runs_the_sites_and_shows_why_one_cannot_begin(project, server, serve):
    project.site(numbered(server, 1, 'every = "1d"'))
    project.site("request.headers.Key = '${UNSET_KEY}'\n" + numbered(server, 1, 'every = "1d"'), "a")
    app = serve("--due")
    app.wait_for(lambda state: state == "ok")
    assert app.state("a") == "error" and "UNSET_KEY" in app.get("/sites/a").text


def test_saving_checks_the_file_and_never_overwrites_another_edit(project, server, app):
    source, path = numbered(server, 1), project.path / "sites/s.toml"
    path.write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    version = form_of(app.get(EDIT))["version"]
    wrong = app.post(EDIT, 422, version=version, text=source.replace('"number"', '"numbr"'))
    assert wrong.texts(".gutter .wrong") == ["8"] and "numbr" in wrong.css("textarea::text").get()
    preview = app.post(EDIT, 200, version=version, text=source.replace('"Value"', '"Name"'), action="preview")
    assert preview.texts("#preview td")[:2] == ["r1-0", "–"] and 'value: "r1-0"' in preview.texts("#preview .notice")[0]
    app.post(EDIT, version=version, text=f"# Mine\n{source}".replace("\n", "\r\n"))
    assert path.read_bytes() == b"\xef\xbb\xbf" + f"# Mine\n{source}".replace("\n", "\r\n").encode()
    conflict = app.post(EDIT, 409, version=version, text=f"# Later\n{source}")
    assert conflict.texts(".removed, .added") == ["-# Mine", "+# Later"] and "# Mine" in path.read_text()
    app.post(EDIT, 409, **form_of(conflict), text=f"# Later\n{source}")
    app.post(
        EDIT, version=version, text=f"# Later\n{source}", replace=conflict.css("[name=replace]::attr(value)").get()
    )
    assert "# Later" in path.read_text() and not project.database.exists()
    assert app.request("POST", EDIT, {"text": "typed <b>"}, Cookie="").texts("textarea") == ["typed <b>"]
    path.write_bytes("# Süd".encode("cp1252"))
    assert app.get(EDIT, 422).link("Delete…")
    path.unlink()
    assert app.post(EDIT, 404, version=version, text="typed").texts("textarea") == ["typed"]


def test_a_held_change_a_repair_a_reread_and_a_deletion(project, server, app):
    source = f'url = "{server.url}/"\n{TABLE}'
    project.site(source)
    for factor, code in ((1, 0), (1000, 3)):
        server.pages["/"] = table([(name, value * factor) for name, value in VALUES.items()])
        project.crawl(code=code)
    review = app.follow("/", app.get("/sites/s"), "Review what is held")
    assert review.texts("td bdi")[0::5] == ["11", "11000"]
    app.post("/sites/s/review/accept-change", 409, run=1)
    app.post("/sites/s/review/accept-change", **form_of(review))
    assert app.wait_for_end() == "ok" and ("rye", 11000) in project.rows()

    server.pages["/"] = server.pages["/"].replace('id="t"', 'id="prices"')
    project.crawl(code=1)
    assert app.get("/sites/s").texts(".primary") == ["Find a repair"]
    assert "only have been redesigned" in app.get("/sites/s/review/accept-drop").text
    repair = app.post("/sites/s/repair", 200)
    assert repair.texts(".difference .added") == ['+table = "#prices"'] and "#t" in app.get(EDIT).text
    app.post(EDIT, **form_of(repair), action="run")
    assert app.wait_for_end() == "ok"

    project.site(source.replace('"#t"', '"table"') + 'copy = { column = "Value", type = "number" }')
    reread = app.post("/sites/s/reread", 200)
    assert "Review the corrections" in reread.text and "copy" not in app.get("/sites/s/rows").text
    app.post("/sites/s/reread", 409, version="another")
    app.post("/sites/s/reread", **form_of(reread))
    assert ("rye", 11000) in project.rows("name, copy")

    app.post("/sites/s/delete", 400, name="x")
    app.post("/sites/s/delete", name="s")
    assert "s is deleted" in app.get("/").text and project.sql("SELECT * FROM runs") == []
    assert not [*project.path.glob("sites/*")] and len([*project.path.glob("data/deleted-sites/s-*.toml")]) == 1
