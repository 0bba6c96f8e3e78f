// Reads a chart's canvas by watching what is painted on it.

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {{ x: number, y: number, width: number, fill: string, alpha: number, texts: string[] }} Box */

/** Call it before the chart is painted. @param {Page} page */
export function watchCharts(page) {
  return page.evaluate(() => {
    const pen = CanvasRenderingContext2D.prototype;
    const { clearRect, fillRect, fillText } = pen;
    /** @param {CanvasRenderingContext2D} pen @returns {Box[]} */
    const boxes = (pen) => Reflect.get(pen.canvas, "boxes") ?? [];
    pen.clearRect = function (...area) {
      Reflect.set(this.canvas, "boxes", []);
      clearRect.apply(this, area);
    };
    pen.fillRect = function (x, y, width, height) {
      const box = { x, y, width, fill: String(this.fillStyle), alpha: this.globalAlpha, texts: [] };
      if (height === 19 && x > 0) boxes(this).push(box);
      fillRect.call(this, x, y, width, height);
    };
    pen.fillText = function (text, x, y) {
      boxes(this).find((box) => box.y + 10 === y && box.x <= x && x < box.x + box.width)?.texts.push(text);
      fillText.call(this, text, x, y);
    };
  });
}

/** The boxes of a chart, in the window's pixels. @param {Page} page @returns {Promise<Box[]>} */
export function boxes(page, index = 0) {
  return page.locator(".chart canvas").nth(index).evaluate((canvas) => {
    const { left, top } = canvas.getBoundingClientRect();
    /** @type {Box[]} */
    const all = Reflect.get(canvas, "boxes") ?? [];
    return all.map((box) => ({ ...box, x: box.x + left, y: box.y + top }));
  });
}

/** The widest box whose label starts with `name`, once it is at least so wide.
 * @param {Page} page @param {string} name */
export async function box(page, name, atLeast = 0) {
  await page.waitForFunction(({ name, atLeast }) => {
    /** @type {Box[]} */
    const all = Reflect.get(document.querySelector(".chart canvas") ?? {}, "boxes") ?? [];
    return all.some((box) => box.texts[0]?.startsWith(name) && box.width >= atLeast);
  }, { name, atLeast });
  const named = (await boxes(page)).filter((box) => box.texts[0]?.startsWith(name));
  return named.sort((one, other) => other.width - one.width)[0];
}

/** @param {Box} box @returns {[number, number]} */
export function middle(box) {
  return [box.x + box.width / 2, box.y + 10];
}
