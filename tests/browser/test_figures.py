"""Figures that count up, and content in shadow roots, through `scrapy crawl`."""

SITE = """
browser = true
rows = "#list .row"
key = ["name"]

[fields]
name = ".name"
value = { select = ".value", type = "number" }
"""
COUNT = """
function count(element, goal, time) {
  const start = performance.now();
  const tick = () => {
    const share = Math.min(1, (performance.now() - start) / time);
    element.textContent = Math.floor(goal * share);
    if (share < 1) requestAnimationFrame(tick);
  };
  tick();
}
const figure = document.querySelector(".value");
"""
FAR = "<div style='height: 4000px'></div>"
CELL = """
customElements.define("x-cell", class extends HTMLElement {
  connectedCallback() {
    const root = this.attachShadow({mode: "open"});
    setTimeout(() => (root.innerHTML = "<b>1<slot></slot></b><style>b { color: red }</style>"), 200);
  }
});
"""


def page(name, script, value="0", before=""):
    row = f"<div class=row><i class=name>{name}</i> <span class=value>{value}</span></div>"
    return f"<!doctype html>{before}<div id=list>{row}</div>{before}<script>{COUNT}{script}</script>"


PAGES = {
    "frames": page("frames", "count(figure, 3, 1500)"),
    "interval": page(
        "interval",
        "let n = 0; const id = setInterval(() => { if (++n % 20 == 0) figure.textContent = n / 20;"
        "if (n == 60) clearInterval(id) }, 30)",
    ),
    "observer": page(
        "observer",
        "new IntersectionObserver(([entry]) => entry.isIntersecting && count(figure, 3, 900)).observe(figure)",
        before=FAR,
    ),
    "scroll": page(
        "scroll",
        "let done; addEventListener('scroll', () => { if (!done && figure.getBoundingClientRect().top < innerHeight)"
        "{ done = true; count(figure, 3, 900) } })",
        before=FAR,
    ),
    "slot": page("slot", CELL, "<x-cell>3</x-cell>"),
    "declared": page("declared", "", "<span><template shadowrootmode=open>13</template></span>"),
    "rows": "<div id=list></div><script>const root = list.attachShadow({mode: 'open'}); setTimeout(() => "
    "(root.innerHTML = '<p class=row><i class=name>rows</i><b class=value>13</b>'), 300)</script>",
}


def test_final_figures_and_shadow_roots_are_read(project, server, needs_chromium):
    server.pages |= {f"/{name}": html for name, html in PAGES.items()}
    project.site(f"url = {[f'{server.url}/{name}' for name in PAGES]}\n{SITE}")
    project.crawl()
    assert dict(project.rows()) == {name: 13 if name in ("slot", "declared", "rows") else 3 for name in PAGES}
