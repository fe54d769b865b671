// Elements. Text only ever enters the page through `append`, as a text node.

/** Control characters and those that reorder text are spelled out, so that none can mislead. */
function visible(text) {
  return String(text).replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u200e\u200f\u202a-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Children may be nested in arrays, and null or false for none. */
function append(parent, children) {
  for (const child of children.flat(Infinity)) {
    if (child === null || child === undefined || child === false) continue;
    parent.append(child instanceof Node ? child : visible(child));
  }
  return parent;
}

function refill(parent, ...children) {
  parent.replaceChildren();
  return append(parent, children);
}

/** `kind` is a tag and its classes, as in "div.row.selected". */
function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return append(element, children);
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return append(element, children);
}

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

function button(label, onClick, kind = "button") {
  const element = el(kind, label);
  element.addEventListener("click", onClick);
  return element;
}

/** A row of buttons of which one is pressed, at first the first. `options` has labels by value. */
function choice(options, onChoose) {
  const buttons = Object.entries(options).map(([value, label]) =>
    button(label, (event) => {
      for (const each of buttons) each.ariaPressed = String(each === event.currentTarget);
      onChoose(value);
    }),
  );
  buttons.forEach((each, index) => (each.ariaPressed = String(index === 0)));
  return buttons.length > 1 && el("div.choice", buttons);
}

function bar(share, kind = "span.fill") {
  return styled(el(kind), { width: `${100 * Math.min(share, 1)}%` });
}

/** A heading that ends in ">" is that of a column of numbers. */
function table(headings, rows) {
  const cell = (tag, content, column) =>
    el(headings[column].endsWith(">") ? `${tag}.number` : tag, content);
  const head = headings.map((heading, column) => cell("th", heading.replace(/>$/, ""), column));
  const body = rows.map((cells) =>
    el(
      "tr",
      cells.map((each, column) => cell("td", each, column)),
    ),
  );
  return el("table", el("thead", el("tr", head)), el("tbody", body));
}

/** Rows of one height, in groups. The browser lays out the later ones as they come into view. */
function lazyRows(rows, height) {
  const size = 40;
  return Array.from({ length: Math.ceil(rows.length / size) }, (_, group) => {
    const part = rows.slice(group * size, (group + 1) * size);
    return styled(el(group ? "div.lazy" : "div", part), { height: `${part.length * height}px` });
  });
}

function section({ id, title, note, tools }, ...content) {
  const element = el(
    "section",
    el("header", el("div", el("h2", title), note && el("p.note", note)), el("div.tools", tools)),
    content,
  );
  element.id = id;
  return element;
}
