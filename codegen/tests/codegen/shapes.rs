//! Every sort of shape, on the small made-up service in `vault/`. The runtime's test `shapes` compiles and
//! runs the Rust that is generated here.

use std::path::Path;
use std::{env, fs};

use heck::ToSnakeCase;
use keelson_codegen::sdk::Sdk;
use keelson_codegen::{emit, model, overrides, resolve};
use serde_json::{Value, json};

use crate::fixture::{write, write_sdk};

const VAULT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vault");
const COMPILED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../runtime/tests/shapes");

/// Gives a generated file, after replacing some text in the inputs.
fn generate(old: &str, new: &str) -> Result<impl Fn(&str) -> String + use<>, String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for file in ["model.json", "paginators-1.json", "service.yaml", "kinds/vault.yaml"] {
        write(&root.join(file), fs::read_to_string(format!("{VAULT}/{file}")).unwrap().replacen(old, new, 1));
    }
    write_sdk(root, &serde_json::from_slice(&fs::read(root.join("model.json")).unwrap()).unwrap());
    // Its types are those that the runtime's test compiles against, and no others.
    fs::remove_dir_all(root.join("types")).unwrap();
    for item in fs::read_to_string(format!("{COMPILED}/sdk.rs")).unwrap().split("PartialEq)]\n").skip(1) {
        write(&root.join(format!("types/_{}.rs", item.split(' ').nth(2).unwrap().to_snake_case())), item);
    }
    let tree = || {
        let model = model::read(&root.join("model.json"))?;
        emit::tree(&[resolve::service(&overrides::read(root)?, &model, &Sdk::open(root)?)?])
    };
    let tree = tree().map_err(|error| format!("{error:#}"))?;
    Ok(move |path: &str| tree.files[Path::new(path)].clone())
}

fn schema(old: &str, new: &str) -> Value {
    let crd: Value =
        serde_saphyr::from_str(&generate(old, new).unwrap()("crds/vaults.vault.example.com.yaml")).unwrap();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"].clone()
}

fn at<'a>(schema: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(schema, |schema, name| schema.get(name).unwrap_or(&schema["properties"][name]))
}

#[test]
fn the_rust_that_the_runtime_compiles_is_current() {
    let file = generate("", "").unwrap();
    for name in ["types.rs", "vault.rs"] {
        let text =
            file(&format!("generated/vault/src/{name}")).replace("vault_sdk::types as sdk", "crate::sdk");
        let path = format!("{COMPILED}/{name}");
        if env::var_os("KEELSON_UPDATE_TESTS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(fs::read_to_string(path).unwrap() == text, "{name} differs: run with KEELSON_UPDATE_TESTS=1");
    }
}

#[test]
fn each_sort_of_shape_has_a_structural_schema() {
    let schema = schema("", "");
    for (path, expected) in [
        ("spec.labels.additionalProperties.type", json!("string")),
        ("spec.settings.grid.items.items.type", json!("integer")),
        ("spec.settings.since.format", json!("date-time")),
        ("spec.settings.extra.x-kubernetes-preserve-unknown-fields", json!(true)),
        ("spec.settings.source.maxProperties", json!(1)),
        ("spec.settings.source.inlineBytes.format", json!("byte")),
        ("spec.settings.source.rule.name.type", json!("string")),
        ("spec.settings.source.rule.not.x-kubernetes-preserve-unknown-fields", json!(true)),
        ("spec.settings.source.rule.all.items.x-kubernetes-preserve-unknown-fields", json!(true)),
        ("spec.requestKey", Value::Null),
    ] {
        assert_eq!(*at(&schema, path), expected, "{path}");
    }
}

#[test]
fn a_sensitive_member_is_a_key_of_a_secret_in_the_spec_and_is_not_in_status() {
    let secret = schema("", "");
    for path in ["spec.keys.additionalProperties", "spec.settings.password", "spec.settings.source.token"] {
        assert_eq!(at(&secret, path)["required"], json!(["key", "name"]), "{path}");
    }
    let status = secret["status"].to_string();
    assert!(
        status.contains("inlineBytes")
            && ["recovery", "password", "token"].iter().all(|it| !status.contains(it))
    );
    let file = generate("", "").unwrap();
    assert!(file("generated/vault/src/operations.rs").contains("recovery: None"));
    assert!(file("charts/keelson/files/kinds.yaml").contains("secrets."));

    let plain = schema("tags:\n  create", "notSecret: [Settings.Password]\ntags:\n  create");
    assert_eq!(
        [&at(&plain, "spec.settings.password")["type"], &at(&plain, "status.recovery")["type"]],
        [&json!("string"), &Value::Null]
    );
}

#[test]
fn what_would_show_a_secret_lose_an_edit_or_lose_a_resource_is_refused() {
    let put_settings = "fields:\n  - {name: settings, replace: {call: PutVault, with: {Settings: $value}}}";
    for (old, new, why) in [
        (
            "fields:",
            "status: {add: {code: Recovery}}\nfields:",
            "Recovery is sensitive, so it cannot be in status",
        ),
        ("fields:", put_settings, "field settings: only the create call can send"),
        (
            r#""Name": {"shape": "Text"}, "Not""#,
            r#""Name": {"shape": "Password"}, "Not""#,
            "inside the recursive shape Rule",
        ),
        ("Labels, replace", "Labels, modify", "a map needs replace or set"),
        ("{name: labels,", "{name: labels, compare: json,", "compare needs a string"),
        ("naming:", "# naming:", "needs `naming`"),
        ("{spec.name}", "{spec.nme}", "naming: id: the spec has no field nme; did you mean name?"),
        ("{spec.name}", "{spec.labels}", "must be a string that cannot be changed"),
        ("incarnation: createdAt", "incarnation: name", "and not the ID"),
    ] {
        let error = generate(old, new).err().unwrap_or_default();
        assert!(error.contains(why), "{why}: {error}");
    }
}
