#[path = "../build/sysroot.rs"]
mod sysroot;

fn main() {
    sysroot::link();
    // A program that links `-lstackglass` then gets the recorder's agent, and not a second copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libstackglass.so");
    // Its handlers and threads outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    if std::env::var_os("CARGO_FEATURE_HEAP").is_some() {
        // Other libraries allocate in their constructors.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,initfirst");
        // The agent writes to its symbol table, which therefore shares no page with code.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,separate-code");
    }
}
