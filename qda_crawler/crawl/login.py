"""Signing in, once at the start and once more whenever a page shows that the session has ended."""

import asyncio

from form2request import form2request
from scrapy import Request
from scrapy.http import Response, TextResponse

from qda_crawler.crawl.exchange import Courier
from qda_crawler.crawl.failures import StoppedError, describe, describe_status
from qda_crawler.crawl.plan import Plan
from qda_crawler.errors import FatalError, PageError
from qda_crawler.sitefile.templates import fill_text
from qda_crawler.wording import quoted


class Session:
    def __init__(self, plan: Plan, courier: Courier) -> None:
        assert plan.site.login and plan.login_url
        self._plan, self._courier = plan, courier
        self._url, self._check = plan.login_url, plan.site.login.check
        self._form = {name: fill_text(value, {}, plan.secrets.values) for name, value in plan.site.login.form.items()}
        self._lock = asyncio.Lock()
        self._refusal: FatalError | None = None
        #: How many sign-ins there have been.
        self.generation = 0
        #: Whether any page has shown that one worked.
        self.proven = False

    async def renew(self, stale: int) -> None:
        """Sign in, unless another page has done so since `generation` was `stale`."""
        async with self._lock:
            if self._refusal is None and self.generation == stale:
                try:
                    await self._sign_in()
                except (StoppedError, FatalError):
                    raise
                except Exception as error:
                    self._refusal = FatalError(f"login: {self._url}: {describe(error)}")
                self.generation += 1
            if self._refusal:
                raise self._refusal

    def signed_out(self) -> Exception:
        """The error for a page that is signed out after a new sign-in."""
        cause = f'login.check: "{self._check}" is not on the page, even after a new sign-in'
        if self.proven:
            return PageError(cause)
        # More tries with a wrong password could lock the account.
        self._refusal = FatalError(f"{cause}; check the name, the password and login.form")
        return self._refusal

    async def _sign_in(self) -> None:
        page = await self._get(Request(self._url))
        is_html = isinstance(page, TextResponse) and page.selector.type != "json"
        forms = [(form, set(form.xpath(".//@name").getall())) for form in (page.xpath("//form") if is_html else ())]
        fitting = [(len(names & self._form.keys()), form) for form, names in forms if names & self._form.keys()]
        if fitting:
            form = max(fitting, key=lambda pair: pair[0])[1]
            await self._get(form2request(form, self._form).to_scrapy(callback=None))
        elif not self.generation:  # Later, the site may show no form to those who are still signed in.
            has = quoted(sorted({name for _, names in forms for name in names}))
            raise PageError(f"no form has the inputs of login.form; the page's inputs are {has}")

    async def _get(self, request: Request) -> Response:
        async with self._courier.send(self._plan.guarded(request)) as (response, _):
            if response.status >= 400:
                raise PageError(describe_status(response))
            return response
