//! The generator from end to end, on the small made-up service in `shop/`.

use std::path::Path;

use keelson_codegen::resolve::Service;
use keelson_codegen::sdk::Sdk;
use keelson_codegen::{emit, model, overrides, resolve};
use serde_json::{Value, json};

use crate::fixture::{shop, write, write_sdk};

struct Shop {
    model: Value,
    /// The model that the SDK was built from.
    sdk: Value,
    service: String,
    shelf: String,
}

impl Shop {
    fn new() -> Self {
        let model = shop();
        Self {
            sdk: model.clone(),
            model,
            service: include_str!("../shop/service.yaml").into(),
            shelf: include_str!("../shop/kinds/shelf.yaml").into(),
        }
    }

    fn with_member(mut self, shape: &str, member: &str, target: &str) -> Self {
        self.model["shapes"][shape]["members"][member] = json!({"shape": target});
        self.sdk = self.model.clone();
        self
    }

    fn resolve(&self) -> Result<Service, String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        write(&root.join("service.yaml"), &self.service);
        write(&root.join("kinds/shelf.yaml"), &self.shelf);
        write(&root.join("model.json"), self.model.to_string());
        write_sdk(root, &self.sdk);
        let resolve = || {
            resolve::service(
                &overrides::read(root)?,
                &model::read(&root.join("model.json"))?,
                &Sdk::open(root)?,
            )
        };
        resolve().map_err(|error| format!("{error:#}"))
    }

    fn file(&self, path: &str) -> String {
        emit::tree(&[self.resolve().unwrap()]).unwrap().files[Path::new(path)].clone()
    }

    fn schema(&self) -> Value {
        let crd: Value = serde_saphyr::from_str(&self.file("crds/shelves.shop.example.com.yaml")).unwrap();
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"].clone()
    }
}

fn names(schema: &Value) -> Vec<&str> {
    schema["properties"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn the_spec_is_the_create_input_and_the_status_is_what_is_listed() {
    let schema = Shop::new().schema();
    assert_eq!(names(&schema["spec"]), ["light", "parentID", "parentRef", "tags", "width"]);
    assert_eq!(schema["spec"]["required"], json!(["width"]));
    assert_eq!(
        names(&schema["status"]),
        [
            "ackResourceMetadata",
            "conditions",
            "createRecord",
            "light",
            "shelfID",
            "specRecord",
            "state",
            "width"
        ]
    );
    assert!(!schema.to_string().contains("Prose of the model"));
}

#[test]
fn a_member_that_the_model_gains_reaches_the_crd_and_the_call_and_cannot_be_edited() {
    let shop = Shop::new().with_member("CreateShelfRequest", "KmsKeyArn", "Text");
    assert!(names(&shop.schema()["spec"]).contains(&"kmsKeyARN"));
    assert!(shop.file("generated/shop/src/operations.rs").contains(".set_kms_key_arn(input.kms_key_arn)"));
    assert!(
        shop.file("generated/shop/src/shelf.rs").contains(r#"Field::new("kmsKeyARN", Change::Immutable)"#)
    );
}

#[test]
fn a_member_that_the_sdk_lacks_is_left_out_and_reported() {
    let shop =
        Shop { sdk: Shop::new().sdk, ..Shop::new().with_member("CreateShelfRequest", "Depth", "Count") };
    assert_eq!(Vec::from_iter(shop.resolve().unwrap().missing_in_sdk), ["CreateShelfRequest.Depth"]);
    assert!(!names(&shop.schema()["spec"]).contains(&"depth"));
}

#[test]
fn the_same_input_gives_the_same_files() {
    let tree = || emit::tree(&[Shop::new().resolve().unwrap()]).unwrap();
    assert_eq!(tree(), tree());
}

#[test]
fn a_model_that_cannot_be_generated_is_refused_with_the_path_to_the_shape() {
    for (shape, member, target, why) in [
        (
            "CreateShelfRequest",
            "Feed",
            "Stream",
            "CreateShelf: Feed: the stream Stream cannot be part of an object",
        ),
        ("Shelf", "Kind", "Nothing", "Shelf.Kind: the model has no shape Nothing"),
        ("Light", "Watts", "Count", "field light: modify: it does not send light.watts"),
    ] {
        let error = Shop::new().with_member(shape, member, target).resolve().unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn a_mistake_in_the_overrides_is_named_with_its_file_and_a_suggestion() {
    for (right, wrong, why) in [
        ("CreateShelf", "CreateShelfs", "no operation CreateShelfs; did you mean CreateShelf?"),
        ("key: ShelfId", "key: ShelfID", "read: Shelf has no member ShelfID; did you mean ShelfId?"),
        ("[available]", "[availible]", "states: the model has no value availible; did you mean available?"),
        ("with: {ShelfId: $id}}", "with: {}}", "delete: DeleteShelf requires ShelfId"),
        (
            "Colour: $value.colour",
            "Colour: $value",
            "ModifyShelf: Colour: the types object and string differ",
        ),
        ("Colour: $value.colour", "Colour: $item", "$item has no meaning here"),
        ("name: light", "name: ligt", "did you mean light?"),
        ("parentID: Shelf", "width: Shelf", "width must be a field that holds IDs"),
        ("fields:", "fields:\n  - {name: spare, type: string}", "field spare: no call sends it"),
        ("kind: Shelf", "kind: a shelf", "must start with a letter"),
        ("notFound", "notfound", "line 10"),
    ] {
        let mut shop = Shop::new();
        shop.shelf = shop.shelf.replace(right, wrong);
        let error = shop.resolve().unwrap_err();
        assert!(error.contains("kinds/shelf.yaml") && error.contains(why), "{wrong}: {error}");
    }
}

const BOOKS: &str =
    "  - name: books\n    read: Books[]\n    after: light\n    set:\n      key: [Key]\n      ";
const APART: &str = "add: {call: AddTags, with: {Id: $id, Tags: $items}}\n      remove: {call: AddTags, with: {Id: $id, Tags: $items}}";
const TOGETHER: &str = "update: {call: Swap, with: {Tags: $added, Old: $removed}}";
const LOCKED: &str = "  - {name: locked, type: boolean, read: State, switch: {onWhen: [available], \
                      turnOn: [{call: DeleteShelf, with: {ShelfId: $id}}]}}";

/// The shelf with more fields, whose resolution gives its Rust without white space.
fn shelf_with(fields: &str) -> Result<String, String> {
    let mut shop = Shop::new();
    shop.model["operations"]["Swap"] = shop.model["operations"]["AddTags"].clone();
    shop = shop.with_member("AddTagsRequest", "Old", "Tags").with_member("Shelf", "Books", "Tags");
    shop.shelf += fields;
    shop.resolve()?;
    Ok(shop.file("generated/shop/src/shelf.rs").split_whitespace().collect())
}

#[test]
fn each_way_to_change_a_field_reaches_the_kind() {
    let options = "\n      removeFirst: true\n      emptyBeforeDelete: true\n      candidates: Tags[]";
    let apart = shelf_with(&format!("{BOOKS}{APART}{options}")).unwrap();
    for part in [
        "remove_first:true",
        "empty_before_delete:true",
        r#"candidates:Some("tags[]")"#,
        r#".after("light")"#,
    ] {
        assert!(apart.contains(part), "{part}: {apart}");
    }
    let together = shelf_with(&format!("{BOOKS}{TOGETHER}")).unwrap();
    assert!(
        together.contains("Edits::Together") && together.contains(r#"("old",Source::Removed)"#),
        "{together}"
    );
    let grants = shelf_with(&format!("{BOOKS}{APART}\n    fold: case\n    access: grants")).unwrap();
    assert!(grants.contains(".fold(fold::case).access(Access::Grants)"), "{grants}");
    let switch = shelf_with(LOCKED).unwrap();
    assert!(switch.contains(r#"Switch{at:"locked",on_when:&["available"]"#), "{switch}");
}

#[test]
fn a_way_to_change_a_field_that_could_not_work_is_refused() {
    for (fields, why) in [
        (format!("{BOOKS}{TOGETHER}\n      removeFirst: true"), "either add and remove, or update alone"),
        (
            format!("{BOOKS}{}", APART.replacen("$id", "$found.Key", 1)),
            "add: AddTags: Id: $found has no meaning",
        ),
        (format!("{BOOKS}{APART}\n      candidates: Tag[]"), "candidates: "),
        (format!("{}{APART}", BOOKS.replace("light", "books")), "`after` must name an earlier field"),
        (format!("{BOOKS}{TOGETHER}\n    access: grants"), "grants needs a set with add and remove"),
        (format!("{BOOKS}{APART}\n    access: limits"), "limits needs modify, replace or a set whose key"),
        (format!("{}{APART}\n    fold: case", BOOKS.replace("key: [Key]", "")), "identified by strings"),
        (LOCKED.replace("read:", "fold: case, read:"), "fold needs a set"),
        (LOCKED.replace("boolean", "string"), "must be a boolean"),
        (LOCKED.replace("read: State, ", ""), "needs `read`"),
    ] {
        let error = shelf_with(&fields).unwrap_err();
        assert!(error.contains(why), "{why}: {error}");
    }
}

#[test]
fn failures_inside_a_reply_and_failures_worth_another_try_reach_the_kind() {
    let mut shop = Shop::new().with_member("ShelfName", "Unsuccessful", "Outcomes");
    let shapes = &mut shop.model["shapes"];
    shapes["Outcomes"] = json!({"type": "list", "member": {"shape": "Outcome"}});
    shapes["Outcome"] =
        json!({"type": "structure", "members": {"Code": {"shape": "Text"}, "Message": {"shape": "Text"}}});
    shop.sdk = shop.model.clone();
    shop.service += "failures: Unsuccessful[]\n";
    shop.shelf = shop.shelf.replace("[available]", "[available], retry: {Light.Colour: [red]}");
    let kind: String = shop.file("generated/shop/src/shelf.rs").split_whitespace().collect();
    assert!(kind.contains(r#"failures:Some("unsuccessful[]")"#), "{kind}");
    assert!(kind.contains(r#"retry:&[Values{at:"light.colour",any_of:&["red"]"#), "{kind}");
}

#[test]
fn a_kind_lists_the_actions_of_its_calls_and_what_iam_asks_besides() {
    let with = |permissions: &str| {
        let mut shop = Shop::new();
        shop.service += &format!("permissions: [{permissions}]\n");
        shop.resolve()
    };
    let narrowed = r#"{calls: [AddTags], why: tags, resources: ["arn:{partition}:shop:*:{account}:a/*"]}"#;
    let besides = "{calls: [AddTags], why: a role, actions: ['iam:PassRole'], named: 'iam:role/'}";
    let service = with(&format!("{narrowed}, {besides}")).unwrap();
    let actions: Vec<_> = service.kinds[0].permissions.iter().map(|it| it.actions.join(" ")).collect();
    assert!(actions[0].contains("shop:CreateShelf") && !actions[0].contains("AddTags"), "{actions:?}");
    assert_eq!(actions[1..], ["shop:AddTags", "iam:PassRole"]);
    for (permission, why) in [
        (narrowed.replace("AddTags", "AddTag"), "no kind calls AddTag"),
        (narrowed.replace("{partition}", "aws"), "must be * or start with"),
        (narrowed.replace("{account}", "{acount}"), "unknown placeholder"),
        (besides.replace("PassRole", "*"), "is not one action"),
    ] {
        let error = with(&permission).unwrap_err();
        assert!(error.contains(why), "{why}: {error}");
    }
}

#[test]
fn fuzzed_models_and_overrides_give_code_or_an_error() {
    let (folder, shop) = (tempfile::tempdir().unwrap(), Shop::new());
    let root = folder.path();
    write_sdk(root, &shop.sdk);
    let model = format!("{:#}", shop.model);
    let files = [("model.json", &model), ("service.yaml", &shop.service), ("kinds/shelf.yaml", &shop.shelf)];
    let generate = || {
        let model = model::read(&root.join("model.json"))?;
        emit::tree(&[resolve::service(&overrides::read(root)?, &model, &Sdk::open(root)?)?])
    };
    for (file, sample) in files {
        files.iter().for_each(|(file, text)| write(&root.join(file), text));
        let mut outcomes = [0; 2];
        keelson_fuzz::fuzz(&[sample], 300, |text| {
            write(&root.join(file), text);
            outcomes[usize::from(generate().is_ok())] += 1;
        });
        assert!(outcomes.iter().all(|count| *count > 1), "{file} was refused and taken {outcomes:?} times");
    }
}
