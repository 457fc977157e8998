// Text reaches the document only as text nodes, so none of it is ever parsed.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// setText leaves equal text alone, so that a selection lasts and a screen reader does not repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const number = (n) => numbers.format(n);

export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const percent = (part, whole) => (whole > 0 ? `${number(100 * part / whole)}%` : "–");

export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);

export const oneLine = (text) => text.replaceAll("\n", "↵");

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}
