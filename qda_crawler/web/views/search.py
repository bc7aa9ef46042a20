"""Search in the crawled pages."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from qda_crawler.errors import InputError
from qda_crawler.web.context import number_argument, state

views = Blueprint("search", __name__)
_RESULTS_A_PAGE = 10
_MAX_PAGE = 100


@views.get("/search")
def search() -> ResponseReturnValue:
    project, text, site = state().project, request.args.get("q", "").strip(), request.args.get("site") or None
    page, sites, results, error = min(number_argument("page") or 1, _MAX_PAGE), project.searchable_sites(), [], None
    if text and sites:
        try:
            results = project.find_pages(text, site=site, limit=page * _RESULTS_A_PAGE + 1)
        except InputError as caught:
            error = str(caught)
    shown, has_more = (
        results[(page - 1) * _RESULTS_A_PAGE : page * _RESULTS_A_PAGE],
        len(results) > page * _RESULTS_A_PAGE,
    )
    values = {"text": text, "chosen": site, "sites": sites, "results": shown, "page": page, "error": error}
    return render_template("search.html", has_more=has_more and page < _MAX_PAGE, **values), 400 if error else 200
