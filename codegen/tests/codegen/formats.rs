use std::collections::BTreeMap;

use keelson_codegen::model::{self, Model, Shape};
use serde_json::{Value, json};

use crate::fixture::*;

const SMITHY: &str = include_str!("vault/smithy.json");
const BOTOCORE: &str = include_str!("vault/botocore.json");
const PAGINATORS: &str = r#"{"pagination": {"ListVaults":
    {"input_token": "Next", "output_token": "Next", "limit_key": "Limit", "result_key": "Vaults"}}}"#;

/// A shape's meaning. Only structures and unions have names that count.
fn meaning(model: &Model, shape: &str) -> String {
    match &model.shapes[shape] {
        Shape::List(item) => format!("[{}]", meaning(model, item)),
        Shape::Map { key, value } => format!("{{{}: {}}}", meaning(model, key), meaning(model, value)),
        Shape::Structure(_) => shape.to_owned(),
        Shape::Union(_) => format!("union {shape}"),
        other => format!("{other:?}"),
    }
}

fn members(model: &Model) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for (shape, members) in model.shapes.iter().filter_map(|(name, it)| Some((name, it.members()?))) {
        for (name, it) in members {
            let marks = [
                (it.required, " required"),
                (it.sensitive, " secret"),
                (it.idempotency_token, " token"),
                (it.deprecated, " old"),
            ];
            let marks: String = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark).collect();
            all.insert(format!("{shape}.{name}"), meaning(model, &it.shape) + &marks);
        }
    }
    all
}

#[test]
fn both_formats_give_the_same_model_for_every_sort_of_shape_and_trait() {
    let (smithy, botocore) =
        (model::parse(SMITHY, None).unwrap(), model::parse(BOTOCORE, Some(PAGINATORS)).unwrap());
    assert_eq!(smithy.operations, botocore.operations);
    assert_eq!(members(&smithy), members(&botocore));
    for (id, meaning) in [
        ("NewVault.Name", "String required"),
        ("NewVault.Token", "String token"),
        ("NewVault.Password", "String secret"),
        ("NewVault.Secrets", "{String: String} secret"),
        ("NewVault.Lock", "union Lock"),
        ("NewVault.Size", r#"Enum(["small", "big-one"]) old"#),
        ("Lock.Key", "Blob"),
        ("Lock.AllOf", "[union Lock]"),
        ("Vault.Name", "String required"),
        ("Vault.Opened", "Timestamp"),
        ("Vault.Notes", "Document"),
        ("VaultQuery.Limit", "Integer { max: Some(50) }"),
    ] {
        assert_eq!(members(&smithy)[id], meaning);
    }
    assert!(smithy.leads_to("Lock", "Lock") && !smithy.leads_to("Vault", "Vault"));
    assert_eq!(smithy.operations["ListVaults"].pagination.as_ref().unwrap().items.as_deref(), Some("Vaults"));
    assert_eq!(Vec::from_iter(&smithy.operations["CreateVault"].errors), ["Vault.Full"]);
}

fn as_smithy(botocore: &Value) -> Value {
    let target = |it: &Value| json!({"target": format!("shop#{}", it["shape"].as_str().unwrap())});
    let mut shapes = json!({"shop#Shop": {"type": "service"}});
    let all = ["operations", "shapes"].into_iter().flat_map(|it| botocore[it].as_object().unwrap());
    for (name, raw) in all {
        let mut shape = json!({"type": raw["type"].as_str().unwrap_or("operation")});
        for part in
            ["input", "output", "member", "key", "value"].into_iter().filter(|it| raw.get(it).is_some())
        {
            shape[part] = target(&raw[part]);
        }
        for (member, it) in raw["members"].as_object().into_iter().flatten() {
            shape["members"][member] = target(it);
        }
        for member in raw["required"].as_array().into_iter().flatten() {
            shape["members"][member.as_str().unwrap()]["traits"]["smithy.api#required"] = json!({});
        }
        if let Some(values) = raw["enum"].as_array() {
            shape["traits"]["smithy.api#enum"] = values.iter().map(|it| json!({"value": it})).collect();
        }
        shape["traits"]["smithy.api#range"]["max"] = raw["max"].clone();
        shapes[format!("shop#{name}")] = shape;
    }
    json!({"smithy": "1.0", "shapes": shapes})
}

#[test]
fn both_formats_give_the_same_files() {
    let checkout = Checkout::new(&shop(), &shop());
    let said = checkout.run_with_model(&as_smithy(&shop()), &["--check"]).unwrap();
    assert_eq!(said, "the generated files are up to date\n");

    let diff = |other: &Value| {
        checkout.write("src/other.json", &other.to_string());
        checkout.run(&["diff", checkout.path("../model.json").to_str().unwrap(), "other.json"])
    };
    assert_has(&diff(&shop()).unwrap(), &["are the same"]);
    let mut other = with(shop(), &[("Light.Watts", "Count")]);
    other["shapes"]["Count"]["max"] = json!(9);
    assert_has(
        &diff(&other).unwrap_err(),
        &["`Light.Watts` is new", "`Shelf.Width` changes from at most 50 to at most 9"],
    );
}

#[test]
fn a_broken_model_is_refused_with_the_place_and_the_nearest_name() {
    for (model, right, wrong, why) in [
        (
            SMITHY,
            r#""v#Password"}"#,
            r#""v#Pasword"}"#,
            "v#NewVault: Password: the model has no shape v#Pasword; did you mean v#Password?",
        ),
        (SMITHY, r#""union""#, r#""onion""#, r#"v#Lock: there is no type "onion"; did you mean union?"#),
        (
            SMITHY,
            r#""items": "Vaults""#,
            r#""items": "Vault""#,
            "ListVaults: pagination: VaultPage has no member Vault; did you mean Vaults?",
        ),
        (
            SMITHY,
            r#""smithy": "2.0""#,
            r#""smithy": 2"#,
            "smithy: invalid type: integer `2`, expected a string at line 2",
        ),
        (
            BOTOCORE,
            r#""shape": "Bytes""#,
            r#""shape": "Byte""#,
            "Lock.Key: the model has no shape Byte; did you mean Bytes?",
        ),
        (BOTOCORE, r#"{"shape": "Lock"}},"#, r#"{"shape": "Locks"}},"#, "Locks: it holds itself"),
        (BOTOCORE, r#""max": 50"#, r#""max": []"#, "shapes.Limit.max: invalid type"),
        (BOTOCORE, r#""Opened""#, r#""Open ed""#, "Vault: the name \"Open ed\" must start with a letter"),
    ] {
        assert_has(model, &[right]);
        assert_has(&format!("{:#}", model::parse(&model.replace(right, wrong), None).unwrap_err()), &[why]);
    }
}

#[test]
fn a_fuzzed_model_is_refused_or_names_only_shapes_that_it_has() {
    keelson_fuzz::fuzz(&[SMITHY, BOTOCORE], 1500, |text| {
        let Ok(model) = model::parse(text, Some(PAGINATORS)) else { return };
        assert!(members(&model).values().all(|meaning| !meaning.is_empty()));
    });
}
