// Reads and drives what every view has around it.
import { drawn, settled } from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */

/** The figure after "showing". @param {Page} page */
export const showing = (page) => settled(page).then(() => page.locator(".showing b").innerText());

/** Waits until the inspector is about `name`, and the view has followed. @param {Page} page @param {string} name */
export async function selected(page, name) {
  await page.waitForFunction((name) => document.querySelector(".inspector h2")?.textContent?.includes(name), name);
  await settled(page);
}

/** Presses a key and waits for `view`. @param {Page} page @param {string} view @param {string} key */
export const press = (page, view, key) => drawn(page, view, () => page.keyboard.press(key));

/** Clicks a button and waits for `view`. @param {Page} page @param {string} view @param {string} name */
export const click = (page, view, name) => drawn(page, view, () => page.getByRole("button", { name, exact: true }).click());

/** Each row of a table or a tree, as its name and its amounts. @param {Page} page */
export async function rows(page) {
  await settled(page);
  return page.locator(".grid [role=rowgroup] [role=row]").evaluateAll((rows) =>
    rows.map((row) => [".name", ".amount"].flatMap((part) => [...row.querySelectorAll(part)].map((it) => it.textContent))));
}
