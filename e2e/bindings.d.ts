/** Defined by the script that wasm-bindgen writes for each module. */
declare function wasm_bindgen(options: { module_or_path: WebAssembly.Module }): Promise<unknown>;
