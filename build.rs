//! Gives a release build the linker's ways to make it smaller, since code is most of an idle controller's memory.

use std::env::var;
use std::fs;
use std::path::Path;
use std::process::Command;

/// One copy of identical functions, and relocations in a fiftieth of the room.
const SAVINGS: [&str; 2] = ["-Wl,--icf=all", "-Wl,-z,pack-relative-relocs"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if var("PROFILE").is_ok_and(|profile| profile == "release") && var("HOST") == var("TARGET") {
        for flag in SAVINGS.into_iter().filter(|flag| works(flag) == Some(true)) {
            println!("cargo::rustc-link-arg-bins={flag}");
        }
    }
}

/// GNU ld lacks the first, and glibc before 2.36 cannot load the second, so a program is linked and run with each.
fn works(flag: &str) -> Option<bool> {
    let program = Path::new(&var("OUT_DIR").ok()?).join("probe");
    let source = program.with_extension("rs");
    fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(var("RUSTC").ok()?);
    rustc.arg(&source).arg("-o").arg(&program).arg(format!("-Clink-arg={flag}"));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS").ok()?.split('\x1f').filter(|flag| !flag.is_empty()));
    Some(rustc.output().ok()?.status.success() && Command::new(program).output().ok()?.status.success())
}
