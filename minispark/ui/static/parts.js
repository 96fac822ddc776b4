"use strict";
// Small pieces of the page. Every string goes in as a text node, never as markup.

function h(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

const byId = (id) => document.getElementById(id);
const heading = (text) => h("div.heading", h("h2", text));
const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const orDash = (format, value) => (value ? format(value) : "–");
const hasRun = (stage) => Object.keys(stage.outcomes).length > 0;
const sum = (values) => values.reduce((total, value) => total + value, 0);

function duration(seconds) {
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

// A figure stays on the same line as its unit.
function prose(text) {
  return text
    .split(/(\d[\d.]* (?:ms|s|min|h|[KMGT]iB)\b)/)
    .map((part, at) => (at % 2 ? h("span.unbroken", part) : part));
}

// A chain of calls breaks before a dot.
function sourceLine(text) {
  return h(
    "code",
    text.split(/(?=\.[A-Za-z])/).map((part) => [h("wbr"), part]),
  );
}

function pill(state, text = state) {
  return h(`span.pill.${state.replace(/\W/g, "") || "unknown"}`, text);
}

function painted(kind, colour) {
  const element = h(kind);
  element.style.background = `var(--${colour})`;
  return element;
}

const swatch = (colour) => painted("span.swatch", colour);

function button(text, onClick) {
  const element = h("button", text);
  element.onclick = onClick;
  return element;
}

// A column whose name starts with "#" holds figures.
function table(columns, rows) {
  const cell = (tag, index, content) =>
    h(columns[index][0] === "#" ? `${tag}.figure` : tag, content);
  const head = h(
    "tr",
    columns.map((name, index) => cell("th", index, name.replace("#", ""))),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      row.map((content, index) => cell("td", index, content)),
    ),
  );
  return h("div.scrolls", h("table", h("thead", head), h("tbody", body)));
}

// What the reader has opened, closed or asked for. It outlasts the live page's updates.
const choices = new Map();

function choose(key, value) {
  choices.set(key, value);
  render();
}

// The content is made only once it is to be seen.
function folding(kind, key, isOpenAtFirst, summary, makeContent) {
  const isOpen = choices.get(key) ?? isOpenAtFirst;
  const details = h(`details.${kind}`, h("summary", summary), isOpen && makeContent());
  details.open = isOpen;
  details.firstChild.onclick = (event) => {
    event.preventDefault();
    choose(key, !isOpen);
  };
  return keyed(key, details);
}

// A card that the reader has turned to is no longer opened or closed by an update.
for (const name of ["focusin", "pointerdown"]) {
  addEventListener(name, ({ target }) => {
    const details = target.closest?.("details");
    if (details) choices.set(details.dataset.key, details.open);
  });
}

// The first of many items, and a button for more. The button stays, so that it keeps the focus.
function paged(key, items, pageSize, show) {
  const shown = choices.get(key) ?? pageSize;
  const left = items.length - shown;
  const more =
    left > 0
      ? button(`Show more (${number(left)} left)`, () => choose(key, shown + 4 * pageSize))
      : button("Show fewer", () => choose(key, pageSize));
  return h("div.paged", show(items.slice(0, shown)), items.length > pageSize && more);
}

// The stages that took longest have colours of their own, the same all over the page.
const COLOURS = 5;

function colourOf(run, stage) {
  run.colours ??= new Map(
    run.spent.stages.slice(0, COLOURS).map(([title], at) => [title, `stage-${at}`]),
  );
  return run.colours.get(run.outlines[stage]?.title) ?? "stage-other";
}
