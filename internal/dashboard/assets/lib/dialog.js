import { button } from "./actions.js";
import { messageOf } from "./api.js";
import { byId, h, render } from "./dom.js";
import { prose } from "./parts.js";

/**
 * @typedef {object} Choice
 * @property {string} label
 * @property {"primary" | "danger"} style the primary choice is the one that Enter makes
 * @property {(form: FormData) => Promise<string>} run
 */

/**
 * Shows a dialog until it is closed, or a choice has worked. A choice that fails leaves it open, with the error and what was typed.
 * @param {string} title
 * @param {Child[]} content
 * @param {Choice[]} choices
 * @returns {Promise<string | undefined>} what the choice returned
 */
export function dialog(title, content, ...choices) {
  const element = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const problem = h("p.error", { role: "alert" });
  const buttons = h("div.actions");
  const form = /** @type {HTMLFormElement} */ (h("form", { submit }, h("h2", { id: "dialog-title" }, title), ...content, problem, buttons));
  /** @type {Promise<string> | undefined} */
  let answer;

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    void choose(choices.find((choice) => choice.style === "primary"));
  }

  /** @param {Choice | undefined} choice */
  async function choose(choice) {
    if (!choice || answer) return;
    answer = choice.run(new FormData(form));
    problem.replaceChildren();
    drawButtons();
    try {
      await answer;
      if (form.isConnected) element.close();
    } catch (error) {
      answer = undefined;
      problem.replaceChildren(prose(messageOf(error)));
      drawButtons();
    }
  }

  /** @param {Choice} choice */
  function buttonFor(choice) {
    const disabled = answer !== undefined;
    if (choice.style === "primary") return h("button.primary", { "aria-disabled": disabled && "true" }, choice.label);
    return button(choice.label, { style: choice.style, disabled }, () => choose(choice));
  }

  function drawButtons() {
    render(buttons, [button("Close", {}, () => element.close()), ...choices.map(buttonFor)]);
  }

  drawButtons();
  element.replaceChildren(form);
  element.showModal();
  return new Promise((resolve) => element.addEventListener("close", () => resolve(answer), { once: true }));
}
