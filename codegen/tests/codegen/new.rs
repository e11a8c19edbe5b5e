use serde_json::json;

use crate::fixture::*;

const BIN: &str = "codegen/overrides/shop/kinds/storage_bin.yaml";

#[test]
fn a_draft_names_what_the_model_tells_and_generates_once_its_marks_are_settled() {
    let members = [
        ("NewBin.BinName", "Text"),
        ("NewBin.ShelfId", "Text"),
        ("NewBin.Size", "Count"),
        ("NewBin.Tags", "Tags"),
        ("OneBin.Bin", "Bin"),
        ("BinQuery.BinIds", "Texts"),
        ("BinQuery.Filters", "Tags"),
        ("BinList.Bins", "Bins"),
        ("BinChange.BinId", "Text"),
        ("BinChange.Size", "Count"),
        ("BinChange.Lid", "Flag"),
        ("BinName.BinName", "Text"),
        ("Bin.BinId", "Text"),
        ("Bin.BinName", "Text"),
        ("Bin.ShelfId", "Text"),
        ("Bin.Size", "Count"),
        ("Bin.State", "BinState"),
        ("Bin.Tags", "Tags"),
    ];
    let mut model = with(shop(), &members);
    let (list, shape) =
        (|item| json!({"type": "list", "member": {"shape": item}}), |name| json!({"shape": name}));
    (model["shapes"]["Texts"], model["shapes"]["Bins"]) = (list("Text"), list("Bin"));
    model["shapes"]["BinState"] = json!({"type": "string", "enum": ["pending", "active", "full", "deleted"]});
    model["shapes"]["BinName"]["required"] = json!(["BinName"]);
    let operations = &mut model["operations"];
    operations["CreateStorageBin"] = json!({"input": shape("NewBin"), "output": shape("OneBin")});
    operations["DescribeStorageBins"] = json!({"input": shape("BinQuery"), "output": shape("BinList")});
    operations["ModifyStorageBin"] = json!({"input": shape("BinChange")});
    operations["DeleteStorageBin"] = json!({"input": shape("BinName"), "errors": [shape("NoSuchBin")]});
    operations["CreateNoise"] = json!({});
    let checkout = Checkout::new(&model, &model);

    assert_has(
        &checkout.run(&["survey", "shop"]).unwrap(),
        &[
            "| CreateStorageBin | DescribeStorageBins | DeleteStorageBin | BinId | yes |",
            "Of 3 Create operations, the read is found for 2, the delete for 2, the identifier for 2 and all three for 2.",
            "agree with the overrides for 1 of 1 kinds.",
        ],
    );
    assert_has(&checkout.run(&["new", "shop", "StorageBim"]).unwrap_err(), &["did you mean StorageBin?"]);
    assert_has(&checkout.run(&["new", "shop", "Shelf"]).unwrap_err(), &["has it already"]);
    checkout.run(&["new", "shop", "StorageBin"]).unwrap();
    let draft = checkout.read(BIN);
    assert_has(
        &draft,
        &[
            "plural: storagebins",
            "create: {call: CreateStorageBin, id: Bin.BinId}",
            r#"read: {call: DescribeStorageBins, items: "Bins[]", key: BinId, member: BinIds}"#,
            "delete: {call: DeleteStorageBin, with: {BinName: $observed.BinName}}",
            "notFound: [NoSuchBin]",
            "naturalKey: {binName: bin-name}",
            "count as pending: full.\nstates: {at: State, ready: [active], gone: [deleted]}",
            "shelfID: Shelf",
            "ModifyStorageBin also takes Lid.",
            "modify: {call: ModifyStorageBin, with: {BinId: $id, Size: $value}}",
        ],
    );
    assert_has(
        &checkout.run(&[]).unwrap_err(),
        &[&format!("{BIN}:3: settle this and remove the mark: say in your own")],
    );

    let settled = Vec::from_iter(draft.lines().filter(|line| !line.starts_with('#'))).join("\n");
    checkout.write(BIN, &settled.replace("TODO", "A bin."));
    assert_has(&checkout.run(&[]).unwrap(), &["write crds/storagebins.shop.example.com.yaml"]);

    checkout.run(&["new", "shop", "CreateNoise"]).unwrap();
    assert_has(
        &checkout.run(&[]).unwrap_err(),
        &["no operation is named as its read", "no member is clearly the ID"],
    );
}
