"""Finds the steps that the app offers for what is wrong with a site. Each message names its own way out."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Remedy(NamedTuple):
    label: str
    endpoint: str
    #: It is True if the step starts work, and False if it only opens a page.
    is_action: bool = False


class Acceptance(NamedTuple):
    """A run that the crawler makes only when it is told to."""

    setting: str
    title: str
    explanation: str
    button: str


#: By the option of `scrapy crawl` that does the same.
ACCEPTANCES = {
    "accept-change": Acceptance(
        "QDA_ACCEPT_CHANGE",
        "Review the held change",
        "The site shows something that may be a mistake, so the stored values were kept. If the site is right, "
        "accept it: the site is read again, and what it shows is stored.",
        "Accept the change",
    ),
    "accept-drop": Acceptance(
        "QDA_ACCEPT_DROP",
        "Review the lost rows",
        "The site shows far fewer rows than it should, so none was removed. If they are really gone, accept that: "
        "the site is read again, and the missing rows are removed. Their history stays.",
        "Accept the loss",
    ),
    "rebuild": Acceptance(
        "QDA_REBUILD",
        "Rebuild the rows",
        "The site is read again, and each row is added afresh as the site file now describes it. Rows that it no "
        "longer gives are removed. The history stays.",
        "Rebuild",
    ),
}
_EDIT = Remedy("Edit the site file", "editing.edit")
_BY_PHRASE = {
    "`scrapy repair ": Remedy("Find a repair", "editing.repair", True),
    "`scrapy reread ": Remedy("Correct the history", "editing.reread", True),
    "`scrapy drop ": Remedy("Delete the site", "actions.delete"),
}
#: What the app offers in place of the commands that messages name.
_REWORDINGS = {
    r" \(see the rejects table, or `scrapy try`\)": "",
    r"`scrapy try[^`]*`": "the site file’s preview",
    r"`scrapy repair [^`]*`": "“Find a repair”",
    r"`scrapy reread [^`]*`": "“Correct the history”",
    r"`scrapy drop [^`]*`": "“Delete the site”",
    r"`scrapy crawl [^`]* --rebuild`": "“Rebuild the rows”",
    r"run with --accept-(change|drop)": "review and accept it",
    r'If so, set format = "%d\W%m[^"]*"': "If so, choose “day first”",
    r'If so, set format = "%m\W%d[^"]*"': "If so, choose “month first”",
    "with --browser": "with the browser box ticked",
}


def in_app_terms(message: str) -> str:
    for pattern, words in _REWORDINGS.items():
        message = re.sub(pattern, words, message)
    return message


def options_named(messages: Sequence[str]) -> list[str]:
    return [option for option in ACCEPTANCES if any(f" --{option}" in message for message in messages)]


def remedies(messages: Sequence[str], *, has_file: bool) -> list[Remedy]:
    found = [remedy for phrase, remedy in _BY_PHRASE.items() if any(phrase in message for message in messages)]
    return [*found, _EDIT] if has_file and messages else found
