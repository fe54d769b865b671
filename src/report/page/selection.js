// What the user points at and picks. An item is a node or a row, and has elements in many sections.

const itemOfElement = new WeakMap();
const elementsOfItem = new Map();
const tipOfElement = new WeakMap();
let highlighted = new Set();

/** Makes a click on the element pick the item. */
function standFor(element, item) {
  itemOfElement.set(element, item);
  element.classList.add("item");
  element.classList.toggle("selected", highlighted.has(item));
  if (!elementsOfItem.has(item)) elementsOfItem.set(item, new Set());
  elementsOfItem.get(item).add(element);
  return element;
}

/** The same, and the keyboard can reach it. */
function focusable(element, item) {
  element.tabIndex = 0;
  return standFor(element, item);
}

/** For elements that are about to be drawn anew. */
function forgetItemsIn(parent) {
  for (const element of parent.querySelectorAll(".item")) {
    elementsOfItem.get(itemOfElement.get(element)).delete(element);
  }
}

function highlight(items) {
  const mark = (isOn) => {
    for (const item of highlighted) {
      for (const each of elementsOfItem.get(item) ?? []) each.classList.toggle("selected", isOn);
    }
  };
  mark(false);
  highlighted = new Set(items);
  mark(true);
}

/** Scrolls to the item's row in a section. */
function reveal(item, id) {
  const section = document.getElementById(id);
  section.dispatchEvent(new Event("reveal"));
  const row = [...elementsOfItem.get(item)].find((each) => section.contains(each));
  row.scrollIntoView({ block: "center" });
  section.scrollIntoView();
  row.focus({ preventScroll: true });
}

/** `lines` gives a title and further lines when the pointer comes. */
function withTip(element, lines) {
  tipOfElement.set(element, lines);
  return element;
}

function nearestIn(map, element) {
  while (element && !map.has(element)) element = element.parentElement;
  return element && map.get(element);
}

/** `onPick` gets an item, or nothing when the user puts it away. */
function watchPointer(onPick) {
  const tip = document.body.appendChild(el("div.tip"));
  tip.hidden = true;
  document.addEventListener("pointermove", ({ target, clientX, clientY, buttons }) => {
    const lines = !buttons && nearestIn(tipOfElement, target);
    tip.hidden = !lines;
    if (!lines) return;
    refill(
      tip,
      lines().map((line) => (line ? el("div", line) : null)),
    );
    const left = Math.min(clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 8);
    const top = Math.min(clientY + 18, innerHeight - tip.offsetHeight - 8);
    styled(tip, { left: `${left}px`, top: `${top}px` });
  });
  document.addEventListener("scroll", () => (tip.hidden = true));
  const pick = ({ target }) => {
    const item = nearestIn(itemOfElement, target);
    if (item) onPick(item);
  };
  document.addEventListener("click", pick);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") onPick();
    if (event.key === "Enter") pick(event);
  });
}
