//! Files as people save them, and files that must be refused.

use keelson_simulate::input::{LARGEST_FILE_MIB, read_documents, read_sources};
use serde_json::{Value, json};

use crate::{POOL, as_json, file, run, workload};

#[test]
fn every_way_of_saving_gives_the_plan_of_the_clean_file() {
    let web = workload("Deployment", "web", "'1500m'", "replicas: 3");
    let clean = format!("{POOL}---\n{web}");
    let mut objects: Vec<_> =
        read_documents(&file(&clean)[0]).unwrap().into_iter().map(|it| it.body).collect();
    objects[1]["metadata"]["annotations"] = json!({"note": "SMILE"});
    let list = serde_json::to_string_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    let list = list.unwrap();
    let anchored = "{apiVersion: apps/v1, kind: Deployment, metadata: &meta {name: &name web}, spec: {replicas: 3, \
                    template: {metadata: {<<: *meta}, spec: {containers: [{name: *name, resources: \
                    {limits: &size {cpu: 1.5}, requests: *size}}]}}}}";
    let unrelated = "# Source: chart/templates/all.yaml\n{apiVersion: v1, kind: ConfigMap, data: {limits: lots}}\n---\n\
                     {apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: a}, spec: {disks: {}}}";
    let plan = |text: &str| {
        let report = as_json(&[text]);
        json!([report["nodes"], report["usdPerHour"], report["comparison"]])
    };
    let expected = plan(&clean);
    assert_eq!(expected[1], 0.288);
    for text in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "  # why\n"),
        clean.replace("'1500m'", "1.5"),
        clean.replace("'1500m'", "15e-1"),
        clean.replace("replicas: 3", "replicas: 3\n  strategy:\n  paused: false"),
        format!("---\n---\n# nothing\n---\nnull\n---\n{{}}\n---\n{clean}...\n---\n"),
        format!("{POOL}---\n{{apiVersion: v1, kind: List, items: null}}\n---\n{web}"),
        // As `cat` joins files that each have a mark.
        format!("{POOL}\u{feff}---\n{web}"),
        format!("{POOL}---\n\u{feff}{web}"),
        format!("{POOL}---\n{anchored}"),
        format!("{clean}---\n{unrelated}"),
        list.replace("  ", "\t"),
        list.replace("SMILE", r"\ud83d\ude00 \/"),
        objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"),
    ] {
        assert_eq!(plan(&text), expected, "{text}");
    }
}

#[test]
fn nothing_misspelt_or_malformed_passes_for_a_default() {
    let web = |more| workload("Deployment", "web", "1", more);
    let in_list =
        "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod, metadata: {name: a}, spek: {}}]}";
    for (text, expected) in [
        (web("pasued: false"), "all.yaml: document 2, Deployment web: unknown field spec.pasued"),
        (in_list.to_owned(), "all.yaml: document 2, item 1, Pod a: unknown field spek"),
        (POOL.replace("default}", "b}") + "  limts: {}", "document 2, NodePool b: unknown field spec.limts"),
        (
            web("").replace("{requests:", "{limits: {cpu: 2 cores}, requests:"),
            "web: spec.template.spec.containers[0].resources.limits.cpu: \"2 cores\" is not a quantity",
        ),
        (
            web("") + "      volumes: [{name: a, emptyDir: {sizeLimit: 1GB}}]",
            "spec.template.spec.volumes[0].emptyDir.sizeLimit: \"1GB\" is not a quantity",
        ),
        (
            web("").replace("cpu:", "cpus:"),
            "its pods' spec.containers[0].resources.requests.cpus is not a resource",
        ),
        (web("").replace("cpu: 1", "cpu:1"), "resources.requests.cpu:1: put a space after the colon"),
        (web("").replace("cpu: 1", "cpu: 0,5"), "resources.requests.5: it has no value"),
        (
            web("") + "      initContainers: [{name: a, restartPolicy: always}]",
            "spec.initContainers[0].restartPolicy must be Always",
        ),
        (web("") + "      tolerations: [{key: a, effect: NoSchedul}]", "spec.tolerations[0].effect must be"),
        (
            "{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: a}, \
             spec: {podTemplateRef: {name: a}, replicas: 100001}}"
                .to_owned(),
            "CapacityBuffer a: spec.replicas must be at most 100000",
        ),
        (
            "{apiVersion: v1, kind: List, itmes: []}".to_owned(),
            "document 2 is a List, but has no list of items",
        ),
    ] {
        let error = run(&[POOL, &text]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(run(&[&format!("{POOL}      taints: []\n  limits: {{}}")]).is_ok());
    for (text, expected) in [
        (r#"{"kind": "Pod", "kind": "Job"} {}"#, "all.yaml: the key \"kind\" is given twice at line 1"),
        (
            "{\"kind\": \"Pod\",\n\"spec\": {",
            "all.yaml: it is not valid JSON: EOF while parsing an object at line 2",
        ),
    ] {
        let error = run(&[text]).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_slip_that_a_cluster_would_take_is_noted() {
    let limited = format!("{POOL}  limits: {{cpus: 1, cpu: 8, nodes: 2, nvidia.com/gpu: 1}}");
    let notes = run(&[&limited, &POOL.replace("karpenter.sh/", "karpenter.io/")]).unwrap().notes.join("\n");
    assert!(
        notes.contains("spec.limits.cpus limits nothing") && notes.matches("limits nothing").count() == 1
    );
    assert!(notes.contains("a NodePool is read from karpenter.sh/v1, so those of karpenter.io were skipped"));
}

#[test]
fn a_file_beyond_a_limit_is_refused_by_naming_the_limit() {
    let laughs = |first: &str, levels| {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(","));
        format!("a0: &a0 {first}\n{}", (1..=levels).map(level).collect::<String>())
    };
    for (text, expected) in [
        ("[".repeat(100_000), "it is nested more than 64 deep"),
        (format!("a: {}", "[".repeat(100_000)), "it is nested more than 64 deep"),
        ("- ".repeat(100_000), "it is nested more than 64 deep"),
        (laughs("ha", 9), "its aliases expand to more than 1000000 values at line 7"),
        (
            format!("# {}\n{}", "x".repeat(2 << 20), laughs("ha", 9)),
            "its aliases expand to more than 1000000 values at line 8",
        ),
        (laughs(&"ha".repeat(50_000), 4), "its aliases expand to more than 64 MiB"),
    ] {
        let error = run(&[&text]).unwrap_err();
        assert!(error.starts_with(&format!("all.yaml: {expected}")), "{error}");
    }
    let large = tempfile::NamedTempFile::new().unwrap();
    large.as_file().set_len((LARGEST_FILE_MIB as u64) << 20 | 1).unwrap();
    let error = read_sources(&[large.path().into()]).err().unwrap();
    assert!(error.to_string().ends_with("it is larger than 64 MiB"), "{error}");
}

#[test]
fn an_error_is_one_short_line_whatever_the_file_holds() {
    let web = |more: &str| workload("Deployment", "web", "1", more);
    for text in [
        web(r#"selector: {matchLabels: {"\e[2J\n": [1]}}"#),
        web(&format!("replicas: {}", "many".repeat(10_000))),
        POOL.replace("karpenter.k8s.aws/instance-family, operator: In", r#""\e]0;a\a", operator: Gt"#),
    ] {
        let error = run(&[&text]).unwrap_err();
        assert!(!error.contains(char::is_control) && error.len() < 2100, "{error:?}");
    }
}

#[test]
fn a_folder_is_read_in_any_unicode_encoding_that_has_a_mark() {
    let folder = tempfile::tempdir().unwrap();
    let marked = format!("\u{feff}{}", POOL.replace('\n', "\r\n"));
    std::fs::write(folder.path().join("a.yaml"), &marked).unwrap();
    std::fs::write(
        folder.path().join("b.YML"),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();
    std::fs::write(folder.path().join("c.txt"), [0xff]).unwrap();
    let texts: Vec<_> =
        read_sources(&[folder.path().into()]).unwrap().into_iter().map(|source| source.text).collect();
    assert_eq!(texts, [&marked[3..]; 2]);
    let error = read_sources(&[folder.path().join("c.txt")]).err().unwrap();
    assert!(format!("{error:#}").ends_with("c.txt: line 1 is not UTF-8: save the file as UTF-8"));
}
