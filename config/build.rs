//! Links the release binary with `layout/text.ld`, unless another linker was chosen: gold and mold
//! cannot read it.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=config/layout/text.ld");
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let is_usual_linker = var("RUSTC_LINKER").is_err() && !flags.contains("link");
    if is_usual_linker && var("PROFILE").is_ok_and(|profile| profile == "release") {
        let root = var("CARGO_MANIFEST_DIR").expect("cargo sets it");
        println!("cargo::rustc-link-arg-bins=-T{root}/config/layout/text.ld");
    }
}
