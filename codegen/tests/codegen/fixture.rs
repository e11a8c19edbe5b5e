//! A checkout, with folders in place of the package indexes.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use heck::ToSnakeCase;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub const SERVICE: &str = "codegen/overrides/shop/service.yaml";
pub const SHELF: &str = "codegen/overrides/shop/kinds/shelf.yaml";
pub const AMENDMENTS: &str = "codegen/overrides/shop/amendments.yaml";
pub const ACCEPTED: &str = "codegen/overrides/accepted-breaks.yaml";

pub struct Checkout(TempDir);

pub fn shop() -> Value {
    serde_json::from_str(include_str!("../shop/model.json")).unwrap()
}

/// Adds, retypes or, with no target, removes each `Shape.Member`.
pub fn with(mut model: Value, members: &[(&str, &str)]) -> Value {
    for (id, target) in members {
        let (shape, member) = id.split_once('.').unwrap();
        model["shapes"][shape]["type"] = json!("structure");
        model["shapes"][shape]["members"][member] = json!({"shape": target});
        model["shapes"][shape]["members"].as_object_mut().unwrap().retain(|_, it| it["shape"] != "");
    }
    model
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

impl Checkout {
    /// Pinned to version 1.0.0 of both, and generated.
    pub fn new(model: &Value, sdk: &Value) -> Self {
        let checkout = Self(tempfile::tempdir().unwrap());
        let sha256 = checkout.publish("1.0.0", model, sdk);
        checkout.write(&format!("../cache/models/{sha256}/model.json"), &model.to_string());
        let pin = format!("botocore, version: 1.0.0, sha256: \"{sha256}\"");
        checkout.write(SERVICE, include_str!("../shop/service.yaml"));
        checkout.replace(SERVICE, r#"none, version: "0", sha256: none"#, &pin);
        checkout.write(SHELF, include_str!("../shop/kinds/shelf.yaml"));
        let manifest = "[package]\nname = \"store\"\nedition = \"2024\"\n\n[workspace]\n\n[dependencies]\n\
                        shop-sdk = { version = \"=1.0.0\" } # A comment.\n";
        checkout.write("Cargo.toml", manifest);
        checkout.write("src/lib.rs", "");
        let source = format!("directory = {:?}", checkout.path("../crates"));
        checkout.write(
            ".cargo/config.toml",
            &format!("[source.crates-io]\nreplace-with = \"here\"\n[source.here]\n{source}"),
        );
        checkout.run(&[]).unwrap();
        checkout
    }

    /// Releases a model, and an SDK that was built from `sdk`. Gives the wheel's hash.
    pub fn publish(&self, version: &str, model: &Value, sdk: &Value) -> String {
        let folder = format!("../crates/shop-sdk-{version}");
        self.write(
            &format!("{folder}/Cargo.toml"),
            &format!("[package]\nname = \"shop-sdk\"\nversion = \"{version}\""),
        );
        self.write(&format!("{folder}/.cargo-checksum.json"), r#"{"files": {}}"#);
        self.write(&format!("{folder}/src/lib.rs"), "");
        write_sdk(&self.path(&format!("{folder}/src")), sdk);

        let (mut wheel, about) =
            (zip::ZipWriter::new(Cursor::new(Vec::new())), format!("botocore-{version}.dist-info"));
        for (name, text) in [
            ("model.json".to_owned(), model.to_string()),
            (
                format!("{about}/METADATA"),
                format!("Metadata-Version: 2.1\nName: botocore\nVersion: {version}\n"),
            ),
            (format!("{about}/WHEEL"), "Wheel-Version: 1.0\n".to_owned()),
        ] {
            wheel.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            wheel.write_all(text.as_bytes()).unwrap();
        }
        let wheel = wheel.finish().unwrap().into_inner();
        write(&self.path(&format!("../wheels/botocore-{version}-py3-none-any.whl")), &wheel);
        hex::encode(Sha256::digest(wheel))
    }

    /// All that it prints.
    pub fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keelson-codegen"));
        command.args(arguments).current_dir(self.path("src")).env("KEELSON_CACHE_DIR", self.path("../cache"));
        command
            .env("PIP_NO_INDEX", "1")
            .env("PIP_FIND_LINKS", self.path("../wheels"))
            .env("CARGO_NET_OFFLINE", "true");
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{text}");
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    pub fn run_with_model(&self, model: &Value, arguments: &[&str]) -> Result<String, String> {
        self.write("../model.json", &model.to_string());
        self.run(
            &[&["--model", &format!("shop={}", self.path("../model.json").display())], arguments].concat(),
        )
    }

    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("../")
            .map_or(self.0.path().join("checkout").join(path), |it| self.0.path().join(it))
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        write(&self.path(path), text.as_bytes());
    }

    /// This break of a shelf, and no other.
    pub fn accept(&self, words: &str, reason: &str) {
        self.write(
            ACCEPTED,
            &format!("shelves.shop.example.com:\n  - break: {words}\n    reason: {reason}\n"),
        );
    }

    #[track_caller]
    pub fn replace(&self, path: &str, old: &str, new: &str) {
        assert_has(&self.read(path), &[old]);
        self.write(path, &self.read(path).replace(old, new));
    }

    /// The schema of a shelf's field, such as `spec.light.colour`.
    pub fn schema(&self, path: &str) -> Value {
        let crd: Value = serde_saphyr::from_str(&self.read("crds/shelves.shop.example.com.yaml")).unwrap();
        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        path.split('.').fold(root, |at, name| &at.get("items").unwrap_or(at)["properties"][name]).clone()
    }

    /// Every file, with the time at which it was written.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, std::time::SystemTime> {
        let (mut files, mut open) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(path) = open.pop() {
            match fs::read_dir(&path) {
                Ok(_) if path.ends_with("target") => {}
                Ok(entries) => open.extend(entries.map(|it| it.unwrap().path())),
                Err(_) => drop(files.insert(path.clone(), path.metadata().unwrap().modified().unwrap())),
            }
        }
        files
    }
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// As much of an SDK's source as the generator reads.
pub fn write_sdk(source: &Path, model: &Value) {
    let declare = |file: String, name: &str, shape: &Value| {
        let members = shape["members"].as_object().into_iter().flatten();
        let fields: String =
            members.map(|(it, _)| format!("pub {}: Option<()>,", it.to_snake_case())).collect();
        write(&source.join(file), format!("pub struct {name} {{ {fields} }}"));
    };
    for (name, shape) in model["shapes"].as_object().unwrap() {
        declare(format!("types/_{}.rs", name.to_snake_case()), name, shape);
    }
    for (name, operation) in model["operations"].as_object().unwrap() {
        for side in ["input", "output"] {
            let shape = &model["shapes"][operation[side]["shape"].as_str().unwrap_or_default()];
            declare(format!("operation/{0}/_{0}_{side}.rs", name.to_snake_case()), name, shape);
        }
    }
}
