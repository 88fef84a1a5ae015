"use strict";
// The forms of jobs and actions. The order of the ticked boxes is the order that is saved.

const editor = document.getElementById("editor");
const chosen = document.getElementById("chosen");
const available = document.getElementById("available");
const contents = () => new URLSearchParams(new FormData(editor)).toString();
const saved = "unsaved" in editor.dataset ? null : contents();
let leaving = false;

function changed() {
  document.getElementById("unsaved").hidden = contents() === saved;
}
editor.addEventListener("input", changed);
changed();

addEventListener("submit", (event) => {
  leaving = !event.defaultPrevented && "leaves" in event.target.dataset;
});
addEventListener("beforeunload", (event) => {
  if (!leaving && contents() !== saved) event.preventDefault();
});

on("change", ".picks input", (box) => {
  if (box.checked) chosen.append(box.closest("li"));
  else available.prepend(box.closest("li"));
  box.focus({ preventScroll: true });
  changed();
});

function move(item, direction) {
  // The neighbour moves instead, so that the item keeps the focus.
  if (direction === "up" && item.previousElementSibling) item.after(item.previousElementSibling);
  if (direction === "down" && item.nextElementSibling) item.before(item.nextElementSibling);
  const place = [...chosen.children].indexOf(item) + 1;
  document.getElementById("moved").textContent = `${item.dataset.name} is now step ${place}.`;
  changed();
}
on("click", "#chosen [data-move]", (button) => move(button.closest("li"), button.dataset.move));
on("keydown", "#chosen li", (item, event) => {
  const direction = { ArrowUp: "up", ArrowDown: "down" }[event.key];
  if (event.altKey && direction) {
    event.preventDefault();
    move(item, direction);
  }
});

on("pointerdown", ".picks li", (item) => (item.draggable = item.parentNode === chosen));
on("dragstart", "#chosen li", (item) => item.classList.add("dragged"));
on("dragover", "#chosen li", (item, event) => {
  const dragged = chosen.querySelector(".dragged");
  if (!dragged) return;
  event.preventDefault();
  const isBelow = dragged.compareDocumentPosition(item) & Node.DOCUMENT_POSITION_FOLLOWING;
  if (item !== dragged) item[isBelow ? "after" : "before"](dragged);
});
on("drop", "#chosen", (_, event) => event.preventDefault());
on("dragend", "#chosen li", (item) => {
  item.classList.remove("dragged");
  changed();
});
