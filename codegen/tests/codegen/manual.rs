//! What the manual tells a maintainer to type is understood.

use std::fs;
use std::path::Path;
use std::process::Command;

#[test]
fn every_command_in_the_manual_has_the_flags_that_it_is_given() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.is_file()).chain([root.join("CONTRIBUTING.md")]);
    let text = String::from_iter(pages.map(|path| fs::read_to_string(path).unwrap()));
    let rests = text.split("cargo codegen ").skip(1);
    let commands = Vec::from_iter(rests.map(|rest| rest.split(['`', '#', '>', '\n']).next().unwrap()));
    assert!(commands.len() > 10, "{commands:?}");
    for arguments in commands {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keelson-codegen"));
        let output = command.args(arguments.split_whitespace()).arg("--help").output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
