// Starts the worker. Its first message is its compiled module; its first reply says it is ready.
"use strict";

if (typeof wasm_bindgen === "undefined") importScripts("worker.js");

self.onmessage = ({ data }) => {
  self.onmessage = null;
  wasm_bindgen({ module_or_path: data }).then(() => self.postMessage(null), reportError);
};
