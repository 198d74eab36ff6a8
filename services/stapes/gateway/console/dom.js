// DOM helpers. A string child is always a text node, so a transcript is never parsed as HTML.

/** Returns a new element with `children`. `selector` is a tag and classes, as in "p.muted". */
export function createElement(selector, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classNames.filter(Boolean));
  element.append(...children.filter(Boolean));
  return element;
}

export function createButton(label, onclick, className = "") {
  return Object.assign(createElement("button", label), { onclick, className });
}

export function downloadBlob(filename, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function downloadText(filename, text) {
  downloadBlob(filename, new Blob([text], { type: "text/plain;charset=utf-8" }));
}

/** Copies `text` to the clipboard, and labels `control` "Copied" for 1.5 seconds. */
export async function copyText(text, control) {
  const label = (control.dataset.label ??= control.textContent);
  await navigator.clipboard.writeText(text);
  control.textContent = "Copied";
  setTimeout(() => (control.textContent = label), 1500);
}
