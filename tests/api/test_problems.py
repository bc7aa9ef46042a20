"""Problems as data, in `status` and in errors."""

import pickle

import pytest

from qda_crawler.errors import SiteFileError
from qda_crawler.problems import Problem, Remedy
from tests.server import table
from tests.sites import TABLE
from tests.stored import store_run

SITE = f'url = "http://127.0.0.1/"\nevery = "1d"\nexpect.changes_within = "7d"\n{TABLE}'


def kinds(project):
    problems = project.run("status", "s", "--json", code=0).records[0]["problems"]
    return [(problem["code"], problem["key"], problem["remedies"]) for problem in problems]


def test_status_gives_the_problems_of_the_last_run(project, api):
    project.site(SITE, "my site")
    problem = Problem("needs_decision", "fields.value: it grew", "fields.value", (Remedy.REVIEW,))
    store_run(project, [("rye", 1)], site="my site", status="partial", problems=[problem])
    (record,) = project.run("status", "--json", code=0).records
    command = "scrapy review 'my site'"
    assert record["problems"] == [
        {"code": "needs_decision", "message": "fields.value: it grew", "key": "fields.value", "remedies": [command]}
    ]
    assert record["messages"] == [f"fields.value: it grew; `{command}` shows what is held"]
    assert api.status()[0].problems == [problem]


@pytest.mark.parametrize("of_run", [[], [Problem("stale", "in other words", "expect.changes_within")]])
def test_a_stale_site_has_that_problem_once(project, of_run):
    project.site(SITE)
    store_run(project, [("rye", 1)], days_ago=8, problems=of_run)
    assert kinds(project) == [("stale", "expect.changes_within", []), ("overdue", "every", [])]


def test_status_gives_the_problems_of_the_site_file(project, server):
    server.pages["*"] = table([("rye", 1)])
    source = f'url = "{server.url}/{{n}}"\nvars.n = [1, 2]\n{TABLE}'.replace('["name"]', '["n", "name"]')
    project.site(source)
    project.crawl()
    assert kinds(project) == []
    project.site(source.replace("[1, 2]", "[1]"))
    project.crawl()
    assert kinds(project) == [("unlisted_rows", None, ["scrapy crawl s --rebuild"])]
    project.site(source)
    project.crawl()
    project.site(source.replace('"number"', '"text"'))
    assert kinds(project) == [("changed_shape", "fields.value", ["scrapy crawl s --rebuild", "scrapy reread s"])]
    project.site("evry = 1\n" + source.replace('"number"', '"numbr"'))
    assert sorted(kinds(project)) == [("bad_site_file", "evry", []), ("bad_site_file", "fields.value.type", [])]
    (project.path / "sites/s.toml").unlink()
    assert kinds(project) == [("no_site_file", None, ["scrapy drop s"])]


def test_status_gives_the_problem_that_kept_crawlall_from_beginning_a_run(project):
    project.site('request.headers.Key = "${UNSET_KEY}"\n' + SITE)
    project.run("crawlall", code=2)
    assert kinds(project) == [("bad_site_file", "request.headers", [])]


@pytest.mark.parametrize(("code", "due"), [("interrupted", ["s"]), ("stopped", [])])
def test_a_run_that_a_signal_stopped_is_tried_again_early(project, code, due):
    project.site(SITE)
    store_run(project, [("rye", 1)], days_ago=0.1, status="partial", problems=[Problem(code, "stopped early")])
    assert project.run("crawlall", "--due", "--list", code=0).out.split() == due


def test_an_error_has_its_problems_without_passwords(api):
    with pytest.raises(SiteFileError) as caught:
        api.add("s", 'every = "http://me:secret@127.0.0.1/"')
    error = pickle.loads(pickle.dumps(caught.value))
    (problem,) = error.problems
    assert (problem.code, problem.key, problem.message) == ("bad_site_file", "every", str(error))
    assert "secret" not in problem.message + error.mistakes[0].message
