"""Opening tabs. A context is a private window's worth of cookies, storage and cache."""

from qda_crawler.browser.devtools import DevTools, Message

BLANK = "about:blank"


def new_context(devtools: DevTools, proxy: str | None) -> Message:
    """The arguments that name a new context in later commands."""
    route = {"proxyServer": proxy, "proxyBypassList": "<-loopback>"} if proxy else {}
    return devtools.call("Target.createBrowserContext", **route)


def open_target(devtools: DevTools, context: Message) -> tuple[str, str]:
    """Ids of a new tab and of the session that talks to it.

    It is made its context's only tab, since spiders count on their driver's ``window_handles``.
    """
    target = devtools.call("Target.createTarget", url=BLANK, **context)["targetId"]
    pages = devtools.call("Target.getTargets", filter=[{"type": "page"}])["targetInfos"]
    contexts = {page["targetId"]: page["browserContextId"] for page in pages}
    for other in contexts.keys() - {target}:
        if contexts[other] == contexts[target]:
            devtools.send("Target.closeTarget", targetId=other)
    return target, devtools.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
