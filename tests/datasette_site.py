"""Datasette on loopback."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def datasette_for(path):
    """Give the address under which it shows the database file."""
    command = [sys.executable, "-m", "datasette", str(path), "--port", "0", "--setting", "suggest_facets", "off"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
            yield f"{url}/{path.stem}"
        finally:
            process.kill()
