import { byId } from "../lib/dom.js";
import { reload } from "../lib/updates.js";

const input = /** @type {HTMLInputElement} */ (byId("token"));

export function askForToken() {
  const refused = sessionStorage.getItem("token");
  sessionStorage.removeItem("token");
  if (refused) byId("refused").textContent = explainRefusal(refused);
  byId("sign-in").hidden = false;
  byId("sign-out").hidden = true;
  input.focus();
}

export function hideSignIn() {
  if (byId("sign-in").contains(document.activeElement)) byId("page").focus();
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !sessionStorage.getItem("token");
}

/** @param {string} token */
function explainRefusal(token) {
  const hint = token.includes(" ") ? " It has a space in the middle: paste only the value of CDC_API_TOKEN." : "";
  return `The relay refused that token.${hint}`;
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = input.value.trim().replace(/^Bearer +/i, "");
  if (!/^[ -~]+$/.test(token)) {
    byId("refused").textContent = "A token has only ASCII letters, digits and punctuation: copy it again.";
    return;
  }
  sessionStorage.setItem("token", token);
  input.value = "";
  byId("refused").textContent = "";
  void reload();
});

byId("sign-out").addEventListener("click", () => {
  sessionStorage.removeItem("token");
  location.reload(); // This also forgets every row that the pages have fetched.
});
