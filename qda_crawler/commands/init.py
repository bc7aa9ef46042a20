import argparse
from pathlib import Path

from qda_crawler.console.command import QdaCommand
from qda_crawler.errors import InputError


class Command(QdaCommand):
    requires_project = False
    arity = (1, 1)

    def syntax(self) -> str:
        return "DIR"

    def short_desc(self) -> str:
        return "Write a project folder with an example site file"

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from importlib.resources import files

        folder = Path(args[0])
        contents = {
            "scrapy.cfg": "[settings]\ndefault = qda_crawler.settings\n",
            "sites/example.toml": (files("qda_crawler.demo") / "example.toml").read_text(encoding="utf-8"),
        }
        try:
            (folder / "sites").mkdir(parents=True, exist_ok=True)
            for name, text in contents.items():
                exists = (folder / name).exists()
                if not exists:
                    (folder / name).write_text(text, encoding="utf-8")
                print(f"{'kept' if exists else 'wrote'} {folder / name}")
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}; choose another folder") from None
        print(f"Next: cd {folder}, read sites/example.toml, start `qda demo`, and run `qda crawl example`.")
