// Lets any part of a page ask for an update, without importing the app that imports it.

/** @typedef {{redraw: () => void, reload: () => Promise<void>}} Updater */

/** @type {Updater} */
let updater;

/** @param {Updater} app */
export function setUpdater(app) {
  updater = app;
}

/** Draws the page again from what has been fetched. */
export const redraw = () => updater.redraw();

/** Fetches the page again, and resolves once it is drawn. */
export const reload = () => updater.reload();
