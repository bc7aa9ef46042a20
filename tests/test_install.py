"""The ways in which a user starts: the demo, an installed wheel, and cron."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from qda_crawler.demo.portal import PORT, serving
from tests.project import ROOT, Project
from tests.server import table
from tests.sites import TABLE


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_needs_no_browser(project):
    shutil.copytree(ROOT / "sites", project.path / "sites", dirs_exist_ok=True)
    shown = run(sys.executable, "-m", "qda_crawler.demo", cwd=project.path, env=project.env | {"PATH": ""})
    assert "sites/air.toml is left out" in shown and shown.endswith("scrapy serve\n")
    assert project.sql("SELECT site, status, count(*) FROM runs GROUP BY 1, 2") == [
        ("funds", "ok", 3),
        ("grain", "ok", 3),
        ("harvest", "ok", 1),
    ]
    assert project.sql("SELECT count(*) FROM metrics WHERE valid_to IS NOT NULL") != [(0,)]
    assert "<svg" in (project.path / "data" / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_an_installed_wheel_starts_a_project_and_crawls_it(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home = tmp_path / "venv"
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", home)
    pip = (sys.executable, "-m", "pip", "--python", home / "bin" / "python")
    run(*pip, "install", "--no-index", "--no-deps", *tmp_path.glob("*.whl"))
    # The dependencies are borrowed. The checkout is not, since a folder named here has its own .pth files ignored.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(home / "bin" / "python", "-c", "import qda_crawler; print(qda_crawler.__file__)", cwd=tmp_path)
    assert where.startswith(str(packages))
    assert all(
        (packages / "qda_crawler" / name).exists() for name in ("py.typed", "web/static/app.js", "web/templates")
    )

    qda, folder = home / "bin" / "qda", tmp_path / "my project"
    run(qda, "init", folder, cwd=tmp_path)
    with serving(0) as portal:
        example = folder / "sites" / "example.toml"
        example.write_text(example.read_text("utf-8").replace(f"http://127.0.0.1:{PORT}", portal.url), "utf-8")
        assert "example: ok" in run(qda, "crawl", "example", "-s", "DOWNLOAD_DELAY=0", cwd=folder)
    assert len(Project(folder).rows("month, region, price", "example")) > 100
    run(qda, "report", "-o", "report.html", cwd=folder)
    assert "<svg" in (folder / "report.html").read_text(encoding="utf-8")


def test_the_documented_cron_line_with_an_empty_environment(project, server, needs_chromium):
    server.pages["/"] = f"<body><script>document.body.innerHTML = `{table([('Süd', 7)])}`</script>"
    project.site(f'url = "{server.url}/"\nbrowser = true\n{TABLE}', name="grain")
    (line,) = re.findall(r"^\*/5 \* \* \* \* (.*)$", (ROOT / "docs/scheduling.md").read_text("utf-8"), re.M)
    line = line.replace("/srv/qda/.venv/bin", str(Path(sys.executable).parent)).replace("/srv/qda", str(project.path))
    assert run("/bin/sh", "-c", line, cwd="/", env={}) == ""
    assert project.rows(name="grain") == [("Süd", 7)]
