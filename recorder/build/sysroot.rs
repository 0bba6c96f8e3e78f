//! Links against the C library in `$STACKGLASS_SYSROOT`, if that is set. `make dist` gives an old one,
//! so that the result runs on old systems. Only the last step of the build differs.

pub fn link() {
    println!("cargo::rerun-if-env-changed=STACKGLASS_SYSROOT");
    let Ok(root) = std::env::var("STACKGLASS_SYSROOT") else { return };
    let folders =
        [format!("--sysroot={root}"), format!("-B{root}/usr/lib64"), format!("-L{root}/usr/lib64")];
    // Before glibc 2.34, these two were not yet part of libc.
    for argument in folders.iter().map(String::as_str).chain(["-ldl", "-lpthread"]) {
        println!("cargo::rustc-link-arg={argument}");
    }
}
