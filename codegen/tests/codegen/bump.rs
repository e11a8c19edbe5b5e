use serde_json::{Value, json};

use crate::fixture::*;

/// A shop with members to lose.
fn first() -> Value {
    let members = [
        ("CreateShelfRequest.Paint", "Paint"),
        ("CreateShelfRequest.Frame", "Frame"),
        ("Paint.Layers", "Count"),
        ("Paint.Labels", "Tags"),
        ("Frame.Metal", "Text"),
        ("Frame.Bolts", "Count"),
        ("Shelf.Frame", "FrameListed"),
        ("FrameListed.Metal", "Text"),
        ("FrameListed.Bolts", "Count"),
        ("Shelf.Dust", "Flag"),
    ];
    with(shop(), &members)
}

#[test]
fn a_bump_moves_both_pins_keeps_every_field_and_reports_all_of_it() {
    let checkout = Checkout::new(&first(), &first());
    let schemas = ["spec.paint.layers", "spec.paint.labels.key", "spec.frame.bolts", "status.dust"];
    let types = || schemas.map(|path| checkout.schema(path)["type"].as_str().unwrap().to_owned());
    let types_before = types();
    let lost = ["CreateShelfRequest.Paint", "Frame.Bolts", "Shelf.Dust"].map(|id| (id, ""));
    let gained = ["CreateShelfRequest.Depth", "Shelf.Age", "Light.Watts", "Frame.Feet", "Tag.Weight"]
        .map(|id| (id, "Count"));
    let mut sdk = with(with(first(), &lost), &gained);
    sdk["shapes"].as_object_mut().unwrap().remove("Paint");
    sdk["shapes"]["State"]["enum"] = json!(["available", "wobbly"]);
    sdk["operations"]["DustShelf"] = json!({});
    let model = with(sdk.clone(), &[("CreateShelfRequest.Wheels", "Count")]);
    let sha256 = checkout.publish("1.1.0", &model, &sdk);

    let before = checkout.snapshot();
    let report = checkout.run(&["bump"]).unwrap();
    assert_has(
        &report,
        &[
            "| shop | botocore 1.0.0 → 1.1.0 | shop-sdk 1.0.0 → 1.1.0 |",
            "- Shelf `spec.depth`: optional, and left as AWS has it if unset; an edit after creation is refused",
            "- Shelf `status.age`: shows what AWS lists",
            "- Shelf `spec.paint`\n",
            "- Shelf `spec.frame.bolts`\n",
            "- Shelf `status.dust`\n",
            "- `Light.Watts`: field light: modify: it does not send light.watts",
            "- `Frame.Feet`: spec.frame of Shelf could no longer be compared",
            "- `Tag.Weight`: spec.tags of Shelf has items",
            "- `State` gains wobbly; loses pending",
            "- `CreateShelf`: its input gains Depth; its input loses Paint",
            "- Added: DustShelf",
            "until the SDK has them.\n\n- `CreateShelfRequest.Wheels`",
        ],
    );
    assert_has(&checkout.read("Cargo.toml"), &[r#"shop-sdk = { version = "=1.1.0" } # A comment."#]);
    assert_has(&checkout.read("Cargo.lock"), &["1.1.0"]);
    assert_has(&checkout.read(SERVICE), &["version: 1.1.0", &sha256]);
    let untouched = checkout.path("generated/shop/src/lib.rs");
    assert_eq!(checkout.snapshot()[&untouched], before[&untouched]);

    assert_eq!(types(), types_before);
    for path in ["spec.paint", "spec.frame.bolts", "status.dust"] {
        assert_has(
            checkout.schema(path)["description"].as_str().unwrap(),
            &["Deprecated: AWS has removed it"],
        );
    }
    assert_eq!(
        ["spec.light.watts", "status.state"].map(|path| checkout.schema(path)["enum"].clone()),
        [(); 2].map(|()| Value::Null)
    );
    let code =
        checkout.read("generated/shop/src/operations.rs") + &checkout.read("generated/shop/src/types.rs");
    assert_has(&code, &[r#"exchange_without(&["frame.bolts", "paint"]"#, "dust: None", ".set_depth("]);
    assert!(!code.contains("set_paint") && !code.contains("set_bolts") && !code.contains("sdk::FormerPaint"));
    assert_has(&checkout.run(&["--check"]).unwrap(), &["up to date"]);

    // The next bump keeps what is still gone, and gives back what has returned.
    let later = with(model, &[("Shelf.Dust", "Flag")]);
    checkout.publish("1.2.0", &later, &later);
    checkout.publish("1.3.0", &shop(), &shop());
    let report = checkout.run(&["bump", "--botocore", "1.2.0", "--sdk", "shop=1.2.0"]).unwrap();
    assert_has(&report, &["shop-sdk 1.1.0 → 1.2.0", "- Shelf `spec.wheels`: optional"]);
    assert!(!report.contains("AWS removed") && !report.contains("withheld"), "{report}");
    assert_eq!(types(), types_before);
    assert!(!checkout.read(AMENDMENTS).contains("Dust"));
}

#[test]
fn a_breaking_change_stops_a_bump_with_nothing_changed_until_an_override_deals_with_it() {
    let checkout = Checkout::new(&first(), &first());
    let mut model = with(first(), &[("CreateShelfRequest.Room", "Text"), ("Shelf.Dust", "Count")]);
    model["shapes"]["CreateShelfRequest"]["required"] = json!(["Room", "Width"]);
    model["shapes"]["Frame"]["required"] = json!(["Metal"]);
    checkout.publish("1.1.0", &model, &model);

    let before = checkout.snapshot();
    assert_has(
        &checkout.run(&["bump"]).unwrap_err(),
        &[
            "### Breaking changes",
            "`v1alpha1.spec.room` is new and required",
            r#"`v1alpha1.status.dust` has changed its type from "boolean" to "integer""#,
            "`v1alpha1.spec.frame.metal` is now required by AWS",
            "nothing was changed",
        ],
    );
    assert_has(
        &checkout.run(&["bump", "--botocore=1.0.0", "--sdk=shop=1.9.0"]).unwrap_err(),
        &["cannot move the SDK"],
    );
    assert_has(&checkout.run(&["bump", "--sdk=shops=1.1.0"]).unwrap_err(), &["did you mean shop?"]);
    assert_eq!(checkout.snapshot(), before);

    checkout.replace(SHELF, "fields:", "fields:\n  - {name: room, default: hall}");
    checkout.write(SERVICE, &(checkout.read(SERVICE) + "renames: {Shelf.Dust: dustGrams}\n"));
    checkout.accept("v1alpha1.spec.frame.metal is gone", "That is another break.");
    assert_has(&checkout.run(&["bump"]).unwrap_err(), &["spec.frame.metal is now required by AWS"]);
    checkout.accept("v1alpha1.spec.frame.metal is now required by AWS", "It never worked without.");
    assert_has(
        &checkout.run(&["bump"]).unwrap(),
        &["`spec.room`: optional, and \"hall\" if unset", "It never worked without."],
    );
    assert_eq!(
        ["status.dust", "status.dustGrams"].map(|it| checkout.schema(it)["type"].clone()),
        ["boolean", "integer"]
    );
    checkout.run(&["--check"]).unwrap();
}

#[test]
fn every_override_that_points_at_nothing_is_named_with_its_line() {
    let checkout = Checkout::new(&first(), &first());
    checkout.write(
        SHELF,
        &(checkout.read(SHELF) + "  - {name: paint, member: Paint}\nstatus:\n  omit: [Dust]\n"),
    );
    let mut model = with(
        first(),
        &[("CreateShelfRequest.Paint", ""), ("Shelf.Dust", ""), ("CreateShelfRequest.ParentId", "")],
    );
    model["operations"]["ModifyShelves"] =
        model["operations"].as_object_mut().unwrap().remove("ModifyShelf").unwrap();
    let line = |part| checkout.read(SHELF).lines().position(|it| it.contains(part)).unwrap() + 1;

    let before = checkout.snapshot();
    assert_has(
        &checkout.run_with_model(&model, &[]).unwrap_err(),
        &[
            "### Overrides that point at nothing",
            &format!("`` {SHELF}:{}: field paint: CreateShelf has no free member Paint", line("name: paint")),
            &format!(
                "{SHELF}:{}: field light: modify: the model has no operation ModifyShelf; did you mean ModifyShelves?",
                line("modify")
            ),
            &format!("{SHELF}:{}: status: omit: Shelf has no member Dust", line("omit")),
            "- Removed: ModifyShelf",
            "- `Shelf.Dust` is gone",
        ],
    );
    assert_eq!(checkout.snapshot(), before);
}

#[test]
fn a_reference_stays_with_its_removed_field_and_a_field_that_only_an_override_made_is_not_lost() {
    let checkout = Checkout::new(&shop(), &shop());
    checkout.run_with_model(&with(shop(), &[("CreateShelfRequest.ParentId", "")]), &[]).unwrap();
    assert_eq!(
        ["spec.parentID", "spec.parentRef"].map(|it| checkout.schema(it)["type"].clone()),
        ["string", "object"]
    );
    assert_has(&checkout.run(&["--check"]).unwrap_err(), &["would write crds/shelves"]);

    let spare = "\n  - {name: spare, type: string, unsupported: true}";
    checkout.replace(SHELF, "fields:", &format!("fields:{spare}"));
    checkout.run(&[]).unwrap();
    checkout.replace(SHELF, spare, "");
    let error = checkout.run(&["bump", "--botocore=1.0.0", "--sdk=shop=1.0.0"]).unwrap_err();
    assert_has(&error, &["`v1alpha1.spec.spare` is gone"]);
}

#[test]
fn a_new_member_does_not_take_over_a_field_that_has_its_name() {
    let model = with(shop(), &[("CreateShelfRequest.Spare", "State")]);
    let checkout = Checkout::new(&shop(), &model);
    let spare = "{name: spare, read: Light.Colour, modify: {call: ModifyShelf, with: {ShelfId: $id, Colour: $value}}}";
    checkout.replace(SHELF, "fields:", &format!("fields:\n  - {spare}"));
    let report = checkout.run_with_model(&model, &[]).unwrap();
    assert_has(&report, &["`CreateShelfRequest.Spare`: spec.spare of Shelf has this name already"]);
    assert!(!checkout.read("generated/shop/src/operations.rs").contains("set_spare"));
}

#[test]
fn a_withheld_member_stops_a_bump_once_a_call_requires_it() {
    let checkout = Checkout::new(&first(), &first());
    let mut model = with(
        first(),
        &[("Frame.Feet", "Count"), ("CreateShelfRequest.Depth", "Count"), ("Shelf.Age", "Count")],
    );
    checkout.publish("1.1.0", &model, &model);
    checkout.write(AMENDMENTS, "withheld: {CreateShelfRequest.Depth: Not wanted., Shelf.Age: Not wanted.}");
    assert_has(&checkout.run(&["bump"]).unwrap(), &["- `Frame.Feet`: "]);

    model["shapes"]["Frame"]["required"] = json!(["Feet"]);
    model["shapes"]["CreateShelfRequest"]["required"] = json!(["Depth", "Width"]);
    // What only replies must have does no harm.
    model["shapes"]["Shelf"]["required"] = json!(["Age"]);
    checkout.publish("1.2.0", &model, &model);
    let before = checkout.snapshot();
    let error = checkout.run(&["bump"]).unwrap_err();
    assert_has(&error, &[AMENDMENTS, "AWS requires CreateShelfRequest.Depth, Frame.Feet, so"]);
    assert_eq!(checkout.snapshot(), before);
}

#[test]
fn a_bump_needs_the_crds_that_it_compares_with() {
    let checkout = Checkout::new(&shop(), &shop());
    let bump = || checkout.run(&["bump", "--botocore=1.0.0", "--sdk=shop=1.0.0"]).unwrap_err();
    std::fs::remove_dir_all(checkout.path("crds")).unwrap();
    assert_has(&bump(), &["no CRDs to compare with", "cannot read"]);
    std::fs::create_dir(checkout.path("crds")).unwrap();
    assert_has(&bump(), &["no CRDs to compare with"]);
}
