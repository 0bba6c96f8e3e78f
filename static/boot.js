// Starts the page, and finds its files: beside this script, or inside an offline copy.
"use strict";

(() => {
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const home = script.src || document.baseURI;

  /**
   * The file as an offline copy embeds it, if this is one.
   * @param {string} name
   * @returns {Promise<Blob | undefined>}
   */
  async function embedded(name) {
    const base64 = document.querySelector(`script[data-file="${name}"]`)?.textContent;
    if (!base64) return undefined;
    const packed = new Blob([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))]);
    return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).blob();
  }

  /**
   * A URL for a script. Embedded scripts cannot import each other, so they come joined.
   * @param {string} name
   * @param {string[]} imports
   */
  async function scriptUrl(name, ...imports) {
    const parts = await Promise.all([...imports, name].map(embedded));
    const found = parts.filter((part) => part !== undefined);
    if (found.length === 0) return new URL(name, home).href;
    return URL.createObjectURL(new Blob(found, { type: "text/javascript" }));
  }

  /** @param {string} name */
  async function compile(name) {
    const source = (await embedded(name)) ?? (await fetch(new URL(name, home)));
    // This compiles during the download, and a browser keeps its optimised code for the next visit.
    if (source instanceof Response && source.headers.get("content-type") === "application/wasm") {
      return WebAssembly.compileStreaming(source);
    }
    return WebAssembly.compile(await source.arrayBuffer());
  }

  /** @type {Promise<[string, WebAssembly.Module]> | undefined} */
  let workerParts;

  /** Resolves once the worker takes requests. @returns {Promise<Worker>} */
  async function startWorker() {
    workerParts ??= Promise.all([scriptUrl("worker-boot.js", "worker.js"), compile("worker_bg.wasm")]);
    const [url, module] = await workerParts.catch((error) => {
      workerParts = undefined;
      throw error;
    });
    const worker = new Worker(url);
    worker.postMessage(module);
    return new Promise((resolve, reject) => {
      worker.onmessage = () => resolve(worker);
      worker.onerror = (event) => reject(new Error(event.message ?? "its script did not load"));
    });
  }

  async function start() {
    const module = compile("page_bg.wasm");
    const bindings = document.createElement("script");
    bindings.src = await scriptUrl("page.js");
    await new Promise((resolve, reject) => {
      bindings.onload = resolve;
      bindings.onerror = () => reject(new Error("page.js did not load"));
      document.head.append(bindings);
    });
    await wasm_bindgen({ module_or_path: await module });
  }

  Object.assign(globalThis, { stackglassBoot: { embedded, startWorker } });
  start().catch((error) => {
    const app = document.getElementById("app");
    app?.replaceChildren(`The explorer could not start (${error}). Reload the page to try again.`);
  });
})();
