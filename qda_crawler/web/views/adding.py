"""Adds a source: from an address to a draft, through the user's choices, to a site file and its first crawl."""

import json
from dataclasses import replace
from typing import Any

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from qda_crawler.api.site_files import checked_text
from qda_crawler.api.trials import draft_site, preview_site
from qda_crawler.errors import InputError, QdaError, SiteFileError
from qda_crawler.problems import Problem
from qda_crawler.url_credentials import without_credentials
from qda_crawler.web.advice import draft_messages
from qda_crawler.web.context import state
from qda_crawler.web.draft_choices import DraftChoices, apply_choices, drafted_choices, suggest_name
from qda_crawler.web.security import refuse_if_read_only

views = Blueprint("adding", __name__)
views.before_request(refuse_if_read_only)


@views.get("/add")
def start() -> str:
    url = without_credentials(request.args.get("url", ""))
    return render_template("add.html", url=url, browser=False, errors=[], candidates=[])


@views.post("/add")
def draft() -> ResponseReturnValue:
    project, url, browser = state().project, request.form["url"].strip(), "browser" in request.form
    url = url if "://" in url else f"https://{url}"
    try:
        found = draft_site(project, url, browser=browser, pick=request.form.get("pick", type=int))
    except QdaError as error:
        return _refusal(url, browser, error.problems)
    if found.source is None and not found.candidates:
        return _refusal(url, browser, found.problems)
    if found.source is None:
        return render_template("add.html", url=url, browser=browser, errors=[], candidates=found.candidates)
    # The form carries the draft from step to step, so the app keeps nothing.
    drafted = {
        "url": url,
        "browser": browser,
        "source": found.source,
        "warnings": draft_messages(found.problems),
        "candidates": found.candidates,
        "pick": found.pick,
    }
    return _choices_page(drafted, drafted_choices(found.source), suggest_name(url, _taken_names()))


@views.post("/add/fields")
def choose() -> ResponseReturnValue:
    form, name = request.form, request.form["name"].strip()
    try:
        drafted = json.loads(form["draft"])
        choices = drafted_choices(drafted["source"])
    except (ValueError, TypeError, LookupError):
        abort(400, "The form is damaged. Start again with the address.")
    fields = [
        replace(
            field,
            name=form.get(f"name-{index}", field.name).strip(),
            type=form.get(f"type-{index}", field.type),
            first=field.first and form.get(f"first-{index}", field.first),
            is_kept=f"keep-{index}" in form,
            is_key=f"key-{index}" in form,
        )
        for index, field in enumerate(choices.fields)
    ]
    choices = DraftChoices(fields, form["locale"].strip() or choices.locale, form["every"])
    if form.get("action") != "save":
        return _choices_page(drafted, choices, name)
    try:
        if name in _taken_names():
            raise InputError(f'there is already a site called "{name}"; choose another name')
        state().project.add(name, apply_choices(drafted["source"], choices))
    except InputError as error:
        return _choices_page(drafted, choices, name, error)
    state().crawls.start(name)
    return redirect(url_for("sites.overview", name=name), 303)


def _refusal(url: str, browser: bool, problems: list[Problem]) -> ResponseReturnValue:
    errors = draft_messages(problems)
    return render_template("add.html", url=without_credentials(url), browser=browser, errors=errors, candidates=[]), 422


def _error_messages(error: InputError) -> list[str]:
    """The site file has no name yet, so its mistakes are shown without one."""
    if isinstance(error, SiteFileError):
        return [mistake.message for mistake in error.mistakes]
    return [problem.message for problem in error.problems]


def _taken_names() -> list[str]:
    return [*state().project.sites(), *state().project.stored_sites()]


def _choices_page(
    drafted: dict[str, Any], choices: DraftChoices, name: str, error: InputError | None = None
) -> ResponseReturnValue:
    text = preview = None
    try:
        text = checked_text(apply_choices(drafted["source"], choices), "the site file")
        preview = preview_site(state().project, text)
    except InputError as caught:
        error = caught
    errors = _error_messages(error) if error else []
    drafted_fields = drafted_choices(drafted["source"])
    # The draft's doubts are about its own choices.
    is_as_drafted = (choices.fields, choices.locale) == (drafted_fields.fields, drafted_fields.locale)
    values = {
        "warnings": drafted["warnings"] if is_as_drafted else [],
        "draft": drafted,
        "choices": choices,
        "name": name,
        "text": text,
        "preview": preview,
        "errors": errors,
    }
    return render_template("choose_fields.html", **values), 422 if errors else 200
