//! Every value of the small models and overrides, spoilt in turn. An error is fine, and a panic is not.

use keelson_codegen::mistakes::Written;
use keelson_codegen::sdk::Sdk;
use keelson_codegen::{emit, model, new};
use serde_json::{Value, json};

use crate::fixture::*;

const WORDS: [&str; 12] =
    ["", "_", "self", "9 é\n", "a.b[", "$", "$value.", "Shelf", "Shelves", "v#Lock", "../x", "*"];

/// The document with one value replaced, or one key renamed.
fn spoilt(document: &Value) -> Vec<Value> {
    let mut all = vec![json!(null), json!(-1), json!([]), json!({})];
    match document {
        Value::String(_) => all.extend(WORDS.map(Value::from)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                all.extend(
                    spoilt(item)
                        .into_iter()
                        .map(|it| json!([&items[..index], &[it], &items[index + 1..]].concat())),
                );
            }
        }
        Value::Object(members) => {
            for (key, value) in members {
                let renamed = WORDS[..5].iter().map(|word| (word.to_string(), value.clone()));
                for (name, value) in spoilt(value).into_iter().map(|it| (key.clone(), it)).chain(renamed) {
                    let mut members = members.clone();
                    members.remove(key);
                    members.insert(name, value);
                    all.push(members.into());
                }
            }
        }
        _ => {}
    }
    all
}

#[test]
fn no_broken_model_panics() {
    let checkout = Checkout::new(&shop(), &shop());
    let sdk = Sdk::open(&checkout.path("../crates/shop-sdk-1.0.0/src")).unwrap();
    let written = Written::read(&checkout.path("codegen/overrides/shop")).unwrap();
    let mut blank = written.clone();
    blank.overrides.kinds.clear();
    let smithy = serde_json::from_str(include_str!("vault/smithy.json")).unwrap();
    let models = [spoilt(&shop()), spoilt(&smithy)].concat();
    let mut resolved = 0;
    for model in models.iter().filter_map(|it| model::parse(&it.to_string(), None).ok()) {
        drop(new::kind(&blank, &model, "Shelf"));
        if let Ok(service) = written.resolve(&model, &sdk) {
            resolved += usize::from(emit::crd(&service, &service.kinds[0]).is_object());
        }
    }
    assert!(resolved > 10 && resolved < models.len() / 4, "{resolved} of {}", models.len());
}

#[test]
fn no_broken_override_panics_and_each_error_names_its_file() {
    let checkout = Checkout::new(&shop(), &shop());
    let sdk = Sdk::open(&checkout.path("../crates/shop-sdk-1.0.0/src")).unwrap();
    let model = model::parse(&shop().to_string(), None).unwrap();
    checkout.write(AMENDMENTS, "{withheld: {Shelf.Width: x}, removed: {Shelf.Old: list of FormerOld, FormerOld.A: long}, renames: {Shelf.Old: older}}");
    let generate =
        || emit::tree(&[Written::read(&checkout.path("codegen/overrides/shop"))?.resolve(&model, &sdk)?]);
    generate().unwrap();
    for file in [SHELF, SERVICE, AMENDMENTS] {
        let good = checkout.read(file);
        for document in spoilt(&serde_saphyr::from_str(&good).unwrap()) {
            checkout.write(file, &document.to_string());
            match generate() {
                Ok(tree) => {
                    assert!(tree.files.keys().all(|it| !it.to_str().unwrap().contains("..")), "{document}")
                }
                Err(error) => {
                    assert!(format!("{error:#}").contains("overrides/shop/"), "{document}: {error:#}")
                }
            }
        }
        checkout.write(file, &good);
    }
}

#[test]
fn a_mistake_has_its_line_and_the_nearest_name() {
    let checkout = Checkout::new(&shop(), &shop());
    for (file, right, wrong, why) in [
        (SHELF, "notFound", "notfound", "did you mean notFound?"),
        (SHELF, "Colour: $value", "Color: $value", "has no member Color; did you mean Colour?"),
        (SHELF, "parentID: Shelf", "parentID: Shelv", "no kind Shelv; did you mean Shelf?"),
        (SERVICE, "add: {call: AddTags", "add: {call: AddTag", "did you mean AddTags?"),
        (SERVICE, "sdk: shop-sdk", "sdk: Shop SDK", "must start with a small letter"),
    ] {
        let line = checkout.read(file).lines().position(|it| it.contains(right)).unwrap() + 1;
        checkout.replace(file, right, wrong);
        let error = checkout.run(&[]).unwrap_err().replace(": line ", ":");
        assert_has(&error, &[&format!("error: {file}:{line}: "), why]);
        checkout.replace(file, wrong, right);
    }
}
