// Reads and drives what every view has around it.
import { drawn } from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */

/** The figure after "showing". @param {Page} page */
export const showing = (page) => page.locator(".showing b").innerText();

/** Waits until the inspector is about `name`. @param {Page} page @param {string} name */
export const selected = (page, name) => page.locator(".inspector h2", { hasText: name }).waitFor();

/** Presses a key and waits for `view`. @param {Page} page @param {string} view @param {string} key */
export const press = (page, view, key) => drawn(page, view, () => page.keyboard.press(key));

/** Clicks a button and waits for `view`. @param {Page} page @param {string} view @param {string} name */
export const click = (page, view, name) => drawn(page, view, () => page.getByRole("button", { name, exact: true }).click());

/** Each row of a table or a tree, as its name and its amounts. @param {Page} page */
export function rows(page) {
  return page.locator(".grid [role=rowgroup] [role=row]").evaluateAll((rows) =>
    rows.map((row) => [".name", ".amount"].flatMap((part) => [...row.querySelectorAll(part)].map((it) => it.textContent))));
}
