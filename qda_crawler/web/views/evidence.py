"""One value's history and evidence, and the kept page that it came from."""

from itertools import dropwhile

from flask import Blueprint, Response, abort, request

from qda_crawler.analysis.comparison import history_of
from qda_crawler.analysis.explain import evidence_after, kept_copy
from qda_crawler.analysis.report.labels import row_label
from qda_crawler.analysis.time_arguments import parse_end
from qda_crawler.crawl.copies import PageCopy, response_of
from qda_crawler.store.row_history import REMOVALS, RowHistory
from qda_crawler.store.sites import read_memory
from qda_crawler.web.context import PAGE_SIZE, find_site_view, number_argument
from qda_crawler.web.kept_pages import POLICY, displayable, download_name

views = Blueprint("evidence", __name__, url_prefix="/sites/<name>")


@views.get("/value")
def value(name: str) -> str:
    site, text, page = find_site_view(name), request.args.get("key", ""), number_argument("page") or 1
    at = parse_end("The time", request.args.get("at") or None)
    with site.data() as (db, stored):
        history = RowHistory(db, stored)
        if not ((key := history.find(text)) and (entries := history.read(key))):
            abort(404, f"{name} has no such row. A correction may have taken it out.")
        # A row that is gone by then is shown as it last was.
        earlier = [entry for entry in entries if at is None or entry.time <= at] or entries[:1]
        row = evidence_after(db, list(dropwhile(lambda entry: entry.kind in REMOVALS, reversed(earlier)))[::-1])
        field = request.args.get("field") or next((one for one in (*stored.shape.metrics, *row) if one in row), "")
        versions = [entry for entry in reversed(entries) if field in entry.cells]
        return site.render(
            "value.html",
            label=row_label(db, stored, key),
            row={one: row[one] for one in (*stored.shape.types, *row) if one in row},
            field=field,
            key=text,
            removal=earlier[-1] if earlier[-1].kind in REMOVALS else None,
            versions=versions[(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
            page=page,
            has_more=len(versions) > page * PAGE_SIZE,
            comparison=history_of(db, stored, field, key),
            shape=stored.shape,
            booleans=read_memory(db, stored).booleans,
        )


@views.get("/pages/<string(length=64):sha256>")
def kept_page(name: str, sha256: str) -> Response:
    with find_site_view(name).data() as (db, stored):
        found = kept_copy(db, stored, bytes.fromhex(sha256)) if set(sha256) <= set("0123456789abcdef") else None
    if not found:
        abort(404, "This page is not kept. It may have been pruned.")
    body, record = found
    response = response_of(PageCopy(body, record.response or '{"class": "", "headers": {}}'), "http://kept.invalid/")
    if "download" in request.args:
        answer = Response(body, mimetype="application/octet-stream")
        answer.headers.set("Content-Disposition", "attachment", filename=download_name(response, record.url, sha256))
    else:
        answer = Response(displayable(response, request.args.get("mark", "")), mimetype="text/html")
    answer.headers["Content-Security-Policy"] = POLICY
    return answer
