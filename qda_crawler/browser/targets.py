"""Opening tabs. A context is a private window's worth of cookies, storage and cache."""

import time

from qda_crawler.browser.devtools import DevTools, Message

BLANK = "about:blank"
CLOSE_ATTEMPTS = 100


def new_context(devtools: DevTools, proxy: str | None) -> Message:
    """The arguments that name a new context in later commands."""
    route = {"proxyServer": proxy, "proxyBypassList": "<-loopback>"} if proxy else {}
    return devtools.call("Target.createBrowserContext", **route)


def open_target(devtools: DevTools, context: Message) -> tuple[str, str]:
    """Ids of a new tab and of the session that talks to it.

    It is made its context's only tab, since spiders count on their driver's ``window_handles``.
    """
    target = devtools.call("Target.createTarget", url=BLANK, **context)["targetId"]
    for _ in range(CLOSE_ATTEMPTS):
        pages = devtools.call("Target.getTargets", filter=[{"type": "page"}])["targetInfos"]
        contexts = {page["targetId"]: page["browserContextId"] for page in pages}
        others = [other for other in contexts if other != target and contexts[other] == contexts[target]]
        if not others:
            break
        # A tab that is in the middle of a navigation ignores this.
        for other in others:
            devtools.send("Target.closeTarget", targetId=other)
        time.sleep(0.05)
    return target, devtools.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
