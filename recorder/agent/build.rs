#[path = "../build/sysroot.rs"]
mod sysroot;

fn main() {
    sysroot::link();
    // A program that links `-lstackglass` then gets the recorder's agent, and not a second copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libstackglass.so");
    // Its handlers and threads outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
