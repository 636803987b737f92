// Makes sure that one intention is one action, and says how each went.
import { messageOf } from "./api.js";
import { byId, h, render } from "./dom.js";
import { prose } from "./parts.js";
import { redraw, reload } from "./updates.js";

/** A button waits at least this long, since its answer can come between two quick presses of a key. */
const shortestWait = 400;

/**
 * The subjects of the actions that await an answer.
 * @type {Set<string>}
 */
const pending = new Set();

// By a double click's second click there may be another control under the pointer.
document.addEventListener("click", (event) => {
  const control = event.target instanceof Element && event.target.closest("button, dialog label");
  if (event.detail < 2 || !control || control.hasAttribute("data-repeatable")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

// A key that is held down would likewise press whatever gets the focus next.
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
});

/**
 * @typedef {object} ButtonOptions
 * @property {string} [style]
 * @property {string} [about] tells apart the buttons that have one label
 * @property {boolean} [disabled] leaves the button able to keep the focus
 * @property {boolean} [repeatable] lets a double click count twice
 */

/**
 * @param {string} label
 * @param {ButtonOptions} options
 * @param {() => void} onClick
 */
export function button(label, { style, about, disabled, repeatable }, onClick) {
  return h(style ? `button.${style}` : "button", {
    type: "button",
    "aria-label": about && `${label} ${about}`,
    "aria-disabled": disabled && "true",
    "data-repeatable": repeatable,
    click: () => disabled || onClick(),
  }, label);
}

/**
 * Makes a button that waits for its answer, along with every other that has its subject.
 * @param {string} label
 * @param {ButtonOptions & {subject: string}} options
 * @param {() => Promise<string | undefined>} action returns what to tell the user
 */
export function actionButton(label, options, action) {
  const disabled = options.disabled || pending.has(options.subject);
  return button(label, { ...options, disabled }, () => perform(options.subject, action));
}

/**
 * @param {string} subject
 * @param {() => Promise<string | undefined>} action
 */
async function perform(subject, action) {
  const waited = new Promise((resolve) => setTimeout(resolve, shortestWait));
  pending.add(subject);
  byId("toast").replaceChildren();
  redraw();
  try {
    toast("good", await action());
  } catch (error) {
    toast("bad", messageOf(error));
  }
  await Promise.all([reload(), waited]);
  pending.delete(subject);
  redraw();
}

let toastTimer = 0;

/**
 * @param {Tone} tone
 * @param {string | undefined} text
 */
function toast(tone, text) {
  if (!text) return;
  render(byId("toast"), [h(`div.${tone}`, {}, prose(text))]);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), tone === "bad" ? 20_000 : 6_000);
}
