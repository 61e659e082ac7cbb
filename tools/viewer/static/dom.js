// DOM helpers. Names and messages enter the page only through these, and so only as text.

export function findElement(selector) {
  return document.querySelector(selector);
}

export const IS_LIVE = Boolean(findElement("#stop"));

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Hides `element` if `text` is empty. */
export function showText(element, text) {
  element.hidden = !text;
  setText(element, text || "");
}

const renderedItems = new WeakMap();

/** Rebuilds the children only if `items` have changed, which keeps selections and scroll positions. */
export function renderList(element, items, createChildren) {
  const signature = JSON.stringify(items);
  if (renderedItems.get(element) === signature) return;
  renderedItems.set(element, signature);
  element.replaceChildren(...items.flatMap(createChildren));
}
