/**
 * Runs an update of the page. If that moves or removes the element that has the focus, the focus
 * stays near: on that element, on the row that has taken its row's place, or on the card around it.
 * @param {() => void} update
 */
export function keepingFocus(update) {
  const focused = document.activeElement;
  const row = focused?.closest("tr");
  const nextRow = row?.nextElementSibling ?? row?.previousElementSibling;
  const card = focused?.closest("section");
  const page = focused?.closest("#page");
  update();
  if (!page || document.activeElement === focused) return;

  const candidates = [focused, row?.querySelector("button"), nextRow?.querySelector("button"), card, page];
  const target = candidates.find((element) => element?.isConnected);
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}
