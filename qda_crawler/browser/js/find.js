// Finding elements and reading the rows. The three files run as one script, before the page's own.

const LOADING_WORDS =
  "loading|please wait|processing|searching|fetching|lädt|wird geladen|laden|bitte warten|chargement|" +
  "cargando|carregando|caricamento|загрузка|(?:数据)?(?:正在)?(?:加载|载入)|載入中|読み込み中|로딩";
const MAYBE_LOADING = new RegExp(`^(?:${LOADING_WORDS})`, "i");
// The dots tell a notice from a ship whose status is "Loading".
const LOADING = new RegExp(`^(?:${LOADING_WORDS})[^\\d]{0,30}(?:\\.{2,}|…)$`, "i");

const squeeze = (text) => text.replace(/\s+/g, " ").trim();
const visible = (element) => element.checkVisibility({ visibilityProperty: true });

/** The elements that a selector, given as {text, css, xpath, attribute}, matches. */
function all(selector) {
  if (selector.css) {
    try {
      return [...document.querySelectorAll(selector.css)];
    } catch {
      // Scrapy's CSS has :contains(), which only its XPath translation can do.
    }
  }
  if (!document.documentElement) return [];
  let found;
  try {
    found = document.evaluate(selector.xpath, document.documentElement, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
  } catch {
    throw Object.assign(new Error(`${selector.text} does not select elements in a browser`), { name: "SelectorError" });
  }
  const nodes = Array.from({ length: found.snapshotLength }, (_, index) => found.snapshotItem(index));
  return [...new Set(nodes.map((node) => (node instanceof Element ? node : node.ownerElement ?? node.parentElement)))];
}

const CONTROLS = "a, button, input, select, textarea, [role=button]";

/** Pagers often put the class on an item and the handler on the link inside it. */
const control = (element) => (element.matches(CONTROLS) ? element : element.querySelector(CONTROLS) ?? element);

function disabled(element) {
  const target = control(element);
  const around = [target, element, element.parentElement, element.closest("li, a, button")];
  return around.some(
    (node) =>
      node?.matches(":disabled, [disabled], [aria-disabled=true]") ||
      [...(node?.classList ?? [])].some((name) => /^(?!not?-)[\w-]*disabled?$/i.test(name)),
  );
}

/** A styled dropdown or checkbox hides the real one, which is the one to drive. */
const reachable = (element) => visible(element) || element.matches("select, [type=checkbox], [type=radio]");

const usable = (selector) => all(selector).find((element) => reachable(element) && !disabled(element));

function rowElements(content) {
  return all(content).flatMap((element) =>
    element.rows ? [...element.rows].filter((row) => row.querySelector("td")) : [element],
  );
}

/** What the page shows of its data: a key for each row, leaving out blank rows and loading notices. */
function readRows(content) {
  if (!content) {
    const lines = (document.body?.innerText ?? "").split("\n").map(squeeze);
    return lines.filter((text) => text && !LOADING.test(text)).map((text) => ({ text, key: text }));
  }
  const rows = [];
  for (const element of rowElements(content)) {
    const text = squeeze(`${element.textContent} ${element.getAttribute(content.attribute ?? "href") ?? ""}`);
    if (!text || LOADING.test(text)) continue;
    // Some pagers keep every row in the document and only change which are shown.
    rows.push({ element, text, key: `${+visible(element)}${text}${element.querySelector("a")?.href ?? ""}` });
  }
  return rows;
}

function digest(rows) {
  let hash = 0;
  for (const { key } of rows) {
    for (let index = 0; index < key.length; index++) hash = (Math.imul(hash, 16777619) ^ key.charCodeAt(index)) | 0;
  }
  return `${rows.length}:${hash}`;
}

function countLoadingNotices() {
  if (!document.body) return 0;
  let count = [...document.querySelectorAll("[aria-busy=true]")].filter(visible).length;
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    count += LOADING.test(texts.currentNode.data.trim()) && visible(texts.currentNode.parentElement);
  }
  return count;
}
