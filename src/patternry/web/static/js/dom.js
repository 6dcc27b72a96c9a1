// Builds elements. Every string becomes a text node: nothing here, or anywhere else, parses markup.

const SVG = "http://www.w3.org/2000/svg";
const SCROLLERS = ".answer, .drawing, .files";
const PROPERTIES = new Set(["value", "checked", "selected"]);

/** h("a.primary", {href, onclick}, "text", child). The attributes may be left out; null and false are skipped. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = tag === "svg" || tag === "path" ? document.createElementNS(SVG, tag) : document.createElement(tag);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  fill(element, content);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (PROPERTIES.has(name)) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

export function fill(element, ...content) {
  element.replaceChildren();
  for (const child of content.flat(Infinity))
    if (child != null && child !== false && child !== "") element.append(child);
  return element;
}

const shown = new WeakMap();

/** Redraw only if `data` has changed, so that focus, selection and scrolling survive a refresh. */
export function refill(element, data, draw) {
  const signature = JSON.stringify(data);
  if (shown.get(element) === signature) return;
  shown.set(element, signature);
  const restore = readersPlace(element);
  fill(element, draw(data));
  element.hidden = !element.hasChildNodes();
  restore();
}

/** What is unfolded, pressed or focused stays so, and what is scrolled stays there, or at its end if it was at its end. */
function readersPlace(element) {
  const all = (selector) => [...element.querySelectorAll(selector)];
  const open = all("details").map((each) => each.open);
  const pressed = all('[data-key][aria-pressed="true"]').map(({ dataset }) => dataset.key);
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
  const places = all(SCROLLERS).map(({ scrollLeft, scrollTop, scrollHeight, clientHeight }) => ({
    left: scrollLeft,
    top: scrollTop + clientHeight >= scrollHeight - 2 ? 1e9 : scrollTop,
  }));
  return () => {
    all("details").forEach((each, index) => (each.open = open[index] ?? false));
    for (const each of all("[data-key]")) {
      if (pressed.includes(each.dataset.key)) each.click();
      if (each.dataset.key === focused) each.focus({ preventScroll: true });
    }
    all(SCROLLERS).forEach((each, index) => places[index] && each.scrollTo(places[index]));
  };
}

/** A function that waits for the next frame, however often it is called before then. */
export function perFrame(work) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      work();
    });
  };
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Repeats `work` while the tab is in view, until `signal` aborts. A failed round is left to the next one. */
export async function every(milliseconds, signal, work) {
  while ((await sleep(milliseconds), !signal?.aborted)) if (!document.hidden) await work().catch(() => {});
}
