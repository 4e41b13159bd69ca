export const $ = (selector) => document.querySelector(selector);

// Children that are strings become text, so no name from a user's files is ever read as markup.
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// In one column the pictures lie over the controls, and a browser takes a covered control for one in view.
export function keepFocusClearOf(cover) {
  addEventListener("focusin", ({ target }) => {
    if (cover.contains(target) || !target.matches(":focus-visible")) return;
    if (getComputedStyle(cover).position !== "sticky") return;
    const hidden = cover.offsetHeight + 12 - target.getBoundingClientRect().top;
    if (hidden > 0) scrollBy(0, -hidden);
  });
}
