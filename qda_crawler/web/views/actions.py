"""Runs and stops a site, accepts what a run has held back, and deletes a site."""

from flask import Blueprint, abort, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from qda_crawler.analysis.explain import held_values
from qda_crawler.api.site_files import set_aside
from qda_crawler.errors import SiteBusyError
from qda_crawler.problems import Remedy
from qda_crawler.project import shown_path
from qda_crawler.web.advice import ACCEPTANCES
from qda_crawler.web.context import SiteView, find_site_view, state
from qda_crawler.web.security import refuse_if_read_only

views = Blueprint("actions", __name__, url_prefix="/sites/<name>")
views.before_request(refuse_if_read_only)


@views.post("/run")
def run(name: str) -> ResponseReturnValue:
    if (site := find_site_view(name)).is_busy:
        return redirect(site.url("sites.overview"), 303)
    return _start(site, [])


@views.post("/stop")
def stop(name: str) -> ResponseReturnValue:
    site = find_site_view(name)
    if not state().project.stop(name):
        state().crawls.cancel(name)
    return redirect(site.url("sites.overview"), 303)


@views.route("/review/<option>", methods=["GET", "POST"])
def review(name: str, option: str) -> ResponseReturnValue:
    site, acceptance = find_site_view(name), ACCEPTANCES.get(option) or abort(404)
    messages = [message for message in site.status.messages if f" --{option}" in message]
    if request.method == "POST":
        _refuse_if_busy(site)
        # What is accepted must be what was reviewed.
        if not messages or request.form.get("run") != str(site.last and site.last["id"]):
            abort(409, f"{name} has run again since this page was loaded. Look at its overview first.")
        return _start(site, [acceptance.setting])
    held = []
    if site.last and option == "accept-change":
        with site.data() as (db, stored):
            held = held_values(db, stored, site.last["id"])
    may_be_redesigned = option == "accept-drop" and any("`scrapy repair " in one for one in site.status.messages)
    values = {"messages": messages, "held": held, "may_be_redesigned": may_be_redesigned}
    return site.render("review.html", acceptance=acceptance, **values)


@views.route("/rebuild", methods=["GET", "POST"])
def rebuild(name: str) -> ResponseReturnValue:
    site = find_site_view(name)
    messages = [problem.message for problem in site.status.problems if Remedy.REBUILD in problem.remedies]
    if request.method == "GET":
        return site.render("rebuild.html", messages=messages)
    _refuse_if_busy(site)
    if not messages:
        abort(409, f"{name} no longer needs a rebuild. Look at its overview first.")
    return _start(site, ["QDA_REBUILD"])


@views.route("/delete", methods=["GET", "POST"])
def delete(name: str) -> ResponseReturnValue:
    site, project = find_site_view(name), state().project
    if request.method == "GET" or request.form.get("name", "").strip() != name:
        return site.render("delete.html", is_refused=request.method == "POST"), 200 if request.method == "GET" else 400
    _refuse_if_busy(site)
    path, database = site.path, project.database(name)
    dropped = project.drop(name, yes=True) if site.last else None
    copies = [dropped.backup if dropped else None, set_aside(path, database) if path else None]
    kept = " and ".join(shown_path(copy) for copy in copies if copy)
    flash(f"{name} is deleted." + (f" To bring it back, see {kept}." if kept else ""))
    if dropped and dropped.warning:
        flash(f"Warning: {dropped.warning}")
    return redirect(url_for("sites.index"), 303)


def _start(site: SiteView, settings: list[str]) -> ResponseReturnValue:
    if not site.can_run:
        abort(409, f"{site.name} has no site file, so it cannot be run.")
    state().crawls.start(site.name, settings)
    return redirect(site.url("sites.overview"), 303)


def _refuse_if_busy(site: SiteView) -> None:
    if site.is_busy:
        raise SiteBusyError(f"{site.name} is being crawled; wait for that run to end, or stop it")
