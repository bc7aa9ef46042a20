// Watching what the page still has in hand: its timers and changes to its document.

const SHORT_TIMER = 2000;
const LONG_TIMER = 10000;
const native = Object.fromEntries(
  ["setTimeout", "setInterval", "requestAnimationFrame", "clearTimeout", "clearInterval", "cancelAnimationFrame"].map(
    (name) => [name, window[name].bind(window)],
  ),
);
const { Promise } = window;

// A timer's kind is its delay and its code. A kind that fired and left the rows alone is idle: a clock, say.
const timers = new Map();
const fired = new Set();
const idleBefore = new Set();
const idleNow = new Set();
let before = new Set();
let last = null;
let stirring = false;
let wake = null;

function stir() {
  stirring = true;
  wake?.(true);
}

function watchTimers(start, stop, group, repeats) {
  window[start] = (callback, ...rest) => {
    const run = typeof callback === "function" ? callback : () => (0, eval)(String(callback));
    const delay = Number(rest[0]) || 0;
    const kind = `${delay} ${String(callback).slice(0, 300)}`;
    const id = native[start](
      (...values) => {
        if (timers.has(group + id) && !idleNow.has(kind)) stir();
        if (!repeats) timers.delete(group + id);
        if (!idleNow.has(kind)) fired.add(kind);
        run.apply(window, values);
      },
      ...rest,
    );
    if (delay <= LONG_TIMER) timers.set(group + id, { kind, delay, seen: false });
    return id;
  };
  window[stop] = (id) => {
    if (timers.delete(group + id)) stir();
    native[stop](id);
  };
}

/** The browser reports the end of an uncachable answer only once its body is read, which a page need not do. */
function drainFetches() {
  const { fetch } = window;
  window.fetch = (...request) =>
    fetch(...request).then((response) => {
      response.clone().body?.pipeTo(new WritableStream()).catch(() => {});
      return response;
    });
}

if (window === top) {
  drainFetches();
  watchTimers("setTimeout", "clearTimeout", "t", false);
  watchTimers("setInterval", "clearInterval", "t", true);
  watchTimers("requestAnimationFrame", "cancelAnimationFrame", "f", false);
  const everything = { subtree: true, childList: true, characterData: true, attributes: true };
  new MutationObserver(forget).observe(document, everything);
  new MutationObserver(stir).observe(document, everything);
  document.addEventListener("readystatechange", stir);
}

/** Resolves once the page has drawn a frame, and so has seen any scrolling and run its observers. */
const frame = () =>
  new Promise((resolve) => {
    native.requestAnimationFrame(() => native.setTimeout(resolve));
    // No frame is drawn while a style sheet is awaited.
    native.setTimeout(resolve, 200);
  });

/** Note the state that an action starts from. Timers that an earlier wait saw are no longer of interest. */
function mark(rows, keepTimers = false) {
  before = new Set(rows.map((row) => row.key));
  for (const [id, timer] of timers) if (timer.seen && !keepTimers) timers.delete(id);
  idleNow.clear();
  return { digest: digest(rows), notices: countLoadingNotices() };
}

async function look(content, needed, button) {
  await new Promise((resolve) => native.setTimeout(resolve));
  let rows = readRows(content);
  // Some widgets draw a few rows, measure them in the next frame and draw the rest. A full page is past that.
  const isFullPage = rows.length > 1 && rows.length === before.size && !rows.some((row) => before.has(row.key));
  if (!isFullPage) rows = await frame().then(() => readRows(content));
  stirring = false;
  const fresh = [...new Map(rows.filter((row) => !before.has(row.key)).map((row) => [row.key, row.text])).values()];
  const state = { digest: digest(rows), more: Boolean(button && usable(button)) };
  if (state.digest === last?.digest && state.more === last.more) {
    for (const kind of fired) [idleBefore, idleNow].forEach((kinds) => kinds.add(kind));
  }
  fired.clear();
  last = { ...state, rows };
  timers.forEach((timer) => (timer.seen = true));
  const untried = [...timers.values()].filter((timer) => !idleNow.has(timer.kind));
  const short = untried.filter((timer) => timer.delay <= SHORT_TIMER);
  const solid = fresh.filter((text) => /[\p{L}1-9]/u.test(text) && !MAYBE_LOADING.test(text)).length;
  return {
    ...state,
    ready: document.readyState,
    present: !needed || all(needed).length > 0,
    rows: rows.length,
    fresh: fresh.length,
    solid,
    notices: solid > 1 ? 0 : countLoadingNotices(),
    working_timer: short.some((timer) => !idleBefore.has(timer.kind)),
    short_timer: short.length > 0,
    any_timer: untried.length > 0,
  };
}

/** Resolves to true when anything has happened since the last look, or to false when asked anew. */
function stirred() {
  wake?.(false);
  return new Promise((resolve) => (stirring ? resolve(true) : (wake = resolve)));
}
