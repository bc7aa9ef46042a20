// Acting on the page. Each action finds its element and uses it in one go, so none can be stale, and
// sends its events straight to it, so a banner on top is no obstacle.

const PROMPT =
  /^[^\p{L}\d]*(?:$|(?:please )?(?:select|choose|pick)\b|choisissez|seleccione)|^--.*--$|请选择|選択して|wählen/iu;
const PRUNE_FROM = 200;
const KEPT_AT_EACH_END = 10;
let delivered = new Set();

function fire(element, Kind, ...names) {
  for (const name of names) element.dispatchEvent(new Kind(name, { bubbles: true, cancelable: true, composed: true }));
}

function click(element) {
  const target = control(element);
  const opener = target.form ?? target.closest("a");
  if (opener?.getAttribute("target") === "_blank") opener.setAttribute("target", "_self");
  fire(target, PointerEvent, "pointerdown", "mousedown", "pointerup", "mouseup", "click");
}

function fill(element, value) {
  element.focus();
  // React ignores a value that is assigned through the element's own property.
  const setter = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(element), "value")?.set;
  if (setter) setter.call(element, value);
  else element.textContent = value;
  fire(element, Event, "input", "keyup", "change");
}

function findOption(element, { index, option }) {
  const choices = [...(element.options ?? [])].filter((choice) => !choice.matches(":disabled"));
  const atIndex = choices.find((choice) => choice.index === index);
  if (option === undefined) return atIndex;
  const text = squeeze(String(option));
  const named = [atIndex, ...choices].find((choice) => choice && squeeze(choice.text) === text);
  return named ?? (index === undefined ? choices.find((choice) => choice.value === text) : undefined);
}

/** A function that does the step, or nothing while the page is not ready for it. */
function prepare(verb, selector, step) {
  const element = usable(selector);
  if (!element) return undefined;
  if (verb === "click") return () => click(element);
  if (verb === "fill") return () => fill(control(element), String(step.value));
  const option = findOption(control(element), step);
  return (
    option &&
    (() => {
      control(element).selectedIndex = option.index;
      fire(control(element), Event, "input", "change");
    })
  );
}

function act(verb, selector, step, content, turning) {
  const action = prepare(verb, selector, step);
  if (!action) return null;
  // What was idle after one step may do the work after another. Turns of a page are all alike.
  if (!turning) idleBefore.clear();
  const start = mark(readRows(content));
  action();
  return start;
}

/** The real options of a dropdown, or null while there is no such dropdown. */
function options(selector) {
  const found = all(selector).map(control).find((element) => element.options);
  if (!found) return null;
  const real = (option) =>
    !option.matches(":disabled, [hidden]") && option.value !== "" && !(option.index === 0 && PROMPT.test(option.text));
  return [...found.options].filter(real).map((option) => [option.index, squeeze(option.text)]);
}

function scroller(element) {
  for (let node = element?.parentElement; node && node !== document.documentElement; node = node.parentElement) {
    if (node.scrollHeight > node.clientHeight + 1 && /auto|scroll/.test(getComputedStyle(node).overflowY)) return node;
  }
  return document.scrollingElement;
}

/** Bring the last row to the top, and no further: a virtual list drops the rows that are skipped. */
async function scrollOn(content) {
  const rows = readRows(content);
  const start = mark(last?.rows ?? rows);
  if (digest(rows) !== start.digest && rows.some((row) => !before.has(row.key))) return { ...start, moved: true };
  const shown = rows.map((row) => row.element).filter((element) => element && visible(element));
  const top = (element) => element.getBoundingClientRect().top;
  const lowest = shown.reduce((low, element) => (top(element) >= top(low) ? element : low), shown[0]);
  const box = scroller(lowest);
  const isPage = box === document.scrollingElement;
  const distance = lowest ? top(lowest) - (isPage ? 0 : top(box)) : box.scrollHeight;
  const from = box.scrollTop;
  box.scrollBy({ top: distance > box.clientHeight / 2 ? distance : box.clientHeight / 2, behavior: "instant" });
  const moved = box.scrollTop > from;
  if (!moved) {
    // A list too short to scroll asks for more only when its end leaves the view and comes back.
    const away = [...box.children].map((child) => child.animate({ marginTop: ["1000vh", "1000vh"] }, 1e6));
    // Observers hear of one frame during the next.
    await frame().then(frame).then(frame);
    away.forEach((animation) => animation.cancel());
    fire(isPage ? document : box, Event, "scroll");
  }
  return { ...start, moved };
}

/** The rows of a growing list that the last snapshot held. Those at both ends stay, as context. */
function oldRows(content) {
  const rows = content ? readRows(content).filter((row) => row.element) : [];
  const earlier = delivered;
  delivered = new Set(rows.map((row) => (row.markup ??= row.element.outerHTML)));
  const old = rows.filter((row) => earlier.has(row.markup)).map((row) => row.element);
  if (old.length < PRUNE_FROM || document.querySelector("tbody [rowspan]:not([rowspan='1'])")) return [];
  return old.slice(KEPT_AT_EACH_END, -KEPT_AT_EACH_END - (old.length % 2));
}

function snapshot(content) {
  const dropped = new Set(oldRows(content));
  const holders = new Set();
  for (let node of dropped) while ((node = node.parentNode) && !holders.has(node)) holders.add(node);
  let root = document.documentElement;
  if (dropped.size) {
    const inert = document.implementation.createHTMLDocument();
    const copy = (node) => {
      const clone = inert.importNode(node, !holders.has(node));
      if (holders.has(node)) for (const child of node.childNodes) if (!dropped.has(child)) clone.append(copy(child));
      return clone;
    };
    root = copy(root);
  }
  const doctype = document.doctype ? `<!DOCTYPE ${document.doctype.name}>` : "";
  return { url: location.href, html: (doctype + (root?.outerHTML ?? "")).toWellFormed() };
}

function leave() {
  sessionStorage.clear();
  addEventListener("pagehide", () => sessionStorage.clear());
}

// A window of its own would be neither watched nor closed.
window.open = () => null;

const can = (verb, selector, step) => Boolean(prepare(verb, selector, step));
const has = (selector) => all(selector).length > 0;
const begin = (content) => mark(readRows(content), true);
Object.defineProperty(window, "__qda", {
  value: { look, stirred, can, has, begin, act, options, scrollOn, snapshot, leave },
});
