"use strict";
// Loaded before the page is drawn, so that a chosen theme never flashes.

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

if (localStorage.theme) root.dataset.theme = localStorage.theme;
on("click", "#theme", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  root.dataset.theme = next;
  if (next === system) delete localStorage.theme;
  else localStorage.theme = next;
});

on("submit", "form", (form, event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A search box hides the rows whose name does not match. "/" goes to it.
function filter(box) {
  const wanted = box.value.trim().toLowerCase();
  for (const row of all(`${box.dataset.filter} [data-name]`)) {
    row.hidden = !row.dataset.name.toLowerCase().includes(wanted);
  }
}
on("input", "[data-filter]", filter);
on("keydown", "[data-filter]", (box, event) => event.key === "Enter" && event.preventDefault());
document.addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  if (event.key === "/" && box && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    box.focus();
  }
});

// A live page asks for itself again, less often while nobody is at it.
const IDLE_AFTER = 5 * 60_000;
const IDLE_PACE = 60_000;
let lastTouched = Date.now();
let lastAsked = Date.now();
for (const type of ["pointermove", "keydown", "visibilitychange"]) {
  document.addEventListener(type, () => (lastTouched = Date.now()));
}
setInterval(() => {
  const live = document.querySelector("main[data-every]");
  if (!live || live.matches(".htmx-request") || !getSelection().isCollapsed) return;
  const idle = document.hidden || Date.now() - lastTouched > IDLE_AFTER;
  if (Date.now() - lastAsked >= (idle ? IDLE_PACE : live.dataset.every * 1000)) {
    lastAsked = Date.now();
    htmx.trigger(live, "refresh");
  }
}, 250);

// A page that cannot be brought up to date must not go on saying that all is well.
function showOffline(offline) {
  document.getElementById("offline").hidden = !offline;
}
on("htmx:error", "main[data-every]", () => showOffline(true));
on("htmx:before:response", "main[data-every]", (live, event) => {
  const failed = event.detail.ctx.response.status >= 500;
  showOffline(failed);
  if (failed) event.preventDefault();
});
document.addEventListener("htmx:after:swap", () => {
  all("[data-filter]").forEach(filter);
  document.querySelector("link[rel=icon]").href = document.querySelector("main").dataset.icon;
});

// Lineage: light up all that a box needs and feeds.
function light(box) {
  all(".lineage .lit").forEach((element) => element.classList.remove("lit"));
  if (!box) return;
  const wires = Map.groupBy(all(".lineage .wire"), (wire) => wire.dataset.start);
  const back = Map.groupBy(all(".lineage .wire"), (wire) => wire.dataset.end);
  for (const [from, to] of [[wires, "end"], [back, "start"]]) {
    const reached = new Set([box.dataset.box]);
    for (const number of reached) {
      document.querySelector(`[data-box="${number}"]`).classList.add("lit");
      for (const wire of from.get(number) ?? []) {
        wire.classList.add("lit");
        reached.add(wire.dataset[to]);
      }
    }
  }
}
for (const type of ["pointerover", "focusin"]) {
  on(type, ".lineage", (_, event) => light(event.target.closest(".box")));
}
