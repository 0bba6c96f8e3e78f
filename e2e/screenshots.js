// Writes the pictures in docs/images from the example profiles: `node e2e/screenshots.js`.
import { join } from "node:path";
import { box, middle, watchCharts } from "./chart.js";
import * as h from "./harness.js";

/** @param {string} name */
const example = (name) => join(h.ROOT, "static/examples", `${name}.glass`);

/** @param {h.Page} page @param {string} name @param {[number, number]} [pointed] Where the explanation is wanted. */
async function save(page, name, pointed) {
  await page.mouse.move(...(pointed ?? [0, 0]));
  if (pointed) await page.getByRole("tooltip").waitFor();
  await h.settled(page);
  await page.screenshot({ path: join(h.ROOT, "docs/images", `${name}.png`) });
}

const viewport = { width: 1280, height: 720 };
const site = await h.start();
try {
  await site.withPage(async (page) => {
    await watchCharts(page);
    await h.open(page, example("request"));
    await page.setViewportSize({ ...viewport, height: 852 });
    await save(page, "overview");
    await page.setViewportSize(viewport);
    await page.locator(".slowest button").first().click();
    await h.show(page, "timeline");
    // The request's queries are in the row below it.
    const [x, y] = middle(await box(page, "GET /cart"));
    await save(page, "timeline", [x, y + 20]);
  }, { viewport });

  await site.withPage(async (page) => {
    await watchCharts(page);
    await h.open(page, example("before"));
    await h.show(page, "flame");
    const point = middle(await box(page, "best_players"));
    await h.drawn(page, "inspector", () => page.mouse.click(...point));
    await save(page, "flame");
  }, { viewport });

  await site.withPage(async (page) => {
    await h.compare(page, example("before"), example("after"));
    await h.show(page, "flame");
    await h.drawn(page, "flame", () => page.keyboard.press("b"));
    await save(page, "compare");
  }, { viewport, colorScheme: "dark" });
} finally {
  await site.stop();
}
