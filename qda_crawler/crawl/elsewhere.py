"""A page that was read where it was fetched, so that its body need not travel."""

from dataclasses import dataclass

from qda_crawler.errors import PageError
from qda_crawler.items import Page

#: In `meta`: the role that the page is to be read in, and the `Reading` if a download handler has done that.
ROLE, READING = "qda_role", "qda_reading"


@dataclass(frozen=True, slots=True)
class Reading:
    #: Of the body, in bytes.
    size: int
    result: Page | PageError

    def page(self) -> Page:
        if isinstance(self.result, PageError):
            raise self.result
        return self.result
