//! Manifests in, plans out.

use keelson_simulate::{Settings, Source, simulate};
use serde_json::{Value, json};

use crate::{POOL, as_json, run, workload};

#[test]
fn every_kind_of_workload_gives_its_pods_and_an_impossible_one_its_reason() {
    let report = as_json(&[
        POOL,
        &workload("Deployment", "web", "0.25", "replicas: 2"),
        &workload("StatefulSet", "db", "100m", "volumeClaimTemplates: [{metadata: {name: data}}]"),
        &workload("Job", "batch", "100m", "parallelism: 9\n  completions: 1"),
        &workload("Deployment", "big", "1000", ""),
        &workload("DaemonSet", "agent", "2", ""),
        "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod, metadata: {name: one, namespace: ops}, spec: {containers: [{name: a}]}}]}",
        "{apiVersion: v1, kind: Service, metadata: {name: web}}",
    ]);
    let node = &report["nodes"][0];
    assert_eq!(
        json!([node["instanceType"], node["zone"], node["capacityType"], report["usdPerHour"]]),
        json!(["m5.xlarge", "us-east-1a", "on-demand", 0.192])
    );
    assert_eq!(
        node["pods"],
        json!(["default/batch-0", "default/db-0", "default/web-0", "default/web-1", "ops/one"])
    );
    assert_eq!(report["unschedulable"][0]["pod"], "default/big-0");
    assert!(
        report["unschedulable"][0]["pools"]["default"].as_str().unwrap().starts_with("the pod needs cpu 1")
    );
    assert!(report["notes"].to_string().contains("skipped: Service"));
}

#[test]
fn classes_overlays_buffers_and_static_pools_take_effect() {
    let web = workload("Deployment", "web", "1", "replicas: 3");
    let class = "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, \
                 spec: {amiSelectorTerms: [{alias: al2023@latest}], kubelet: {maxPods: 1}}}";
    assert_eq!(as_json(&[POOL, &web, class])["nodes"].as_array().unwrap().len(), 3);
    let overlay = "{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: half}, spec: {requirements: [], priceAdjustment: -50%}}";
    assert_eq!(as_json(&[POOL, &web, overlay])["usdPerHour"], 0.096);
    let buffer = "{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: warm}, \
                  spec: {scalableRef: {apiGroup: apps, kind: Deployment, name: web}, percentage: 120}}";
    let warm = &as_json(&[POOL, &web, buffer])["nodes"][0];
    assert_eq!(json!([warm["instanceType"], warm["bufferPods"]]), json!(["m5.2xlarge", 4]));
    assert_eq!(
        run(&[&format!("{POOL}  replicas: 2"), &web]).unwrap().to_string(),
        "POOL     TYPE      ZONE        CAPACITY   NODES  PODS  CPU  MEMORY  $/HOUR\n\
         default  m5.large  us-east-1a  on-demand      1     1  52%      0%  0.0960\n\
         default  m5.large  us-east-1b  on-demand      1     1  52%      0%  0.0960\n\n\
         2 pods on 2 nodes: $0.1920 an hour\n\n\
         No node for default/web-2:\n  NodePool default: it is static, so it launches no node for a pod"
    );
}

/// How many nodes the workloads get, if each pod keeps off the nodes of the pods that `term` selects.
fn nodes_when_apart(mut term: Value, workloads: &[(&str, &str, Value)]) -> usize {
    term["topologyKey"] = json!("kubernetes.io/hostname");
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let texts = workloads.iter().map(|(kind, name, spec)| {
        let (group, mut spec) = (if *kind == "Job" { "batch" } else { "apps" }, spec.clone());
        spec["template"] = json!({"spec": {"containers": [{"name": name}], "affinity": affinity}});
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
            .to_string()
    });
    as_json(&[POOL, &texts.collect::<Vec<_>>().join("\n---\n")])["nodes"].as_array().unwrap().len()
}

#[test]
fn pods_have_the_labels_that_their_controllers_add() {
    let labelled = |key: &str, value: &str| json!({"labelSelector": {"matchLabels": {key: value}}});
    let same = |key: &str| json!({"labelSelector": {}, "matchLabelKeys": [key]});
    let two = |kind, spec: Value| [(kind, "a", spec.clone()), (kind, "b", spec)];
    let job = [("Job", "a", json!({"parallelism": 3}))];
    assert_eq!(nodes_when_apart(labelled("job-name", "a"), &job), 3);
    assert_eq!(nodes_when_apart(labelled("batch.kubernetes.io/job-name", "a"), &job), 3);
    let indexed = two("Job", json!({"parallelism": 3, "completions": 3, "completionMode": "Indexed"}));
    assert_eq!(nodes_when_apart(same("batch.kubernetes.io/job-completion-index"), &indexed), 2);
    assert_eq!(nodes_when_apart(same("pod-template-hash"), &two("Deployment", json!({"replicas": 3}))), 3);
    let sets = two("StatefulSet", json!({"replicas": 3, "ordinals": {"start": 5}}));
    assert_eq!(nodes_when_apart(labelled("statefulset.kubernetes.io/pod-name", "a-7"), &sets), 2);
    assert_eq!(nodes_when_apart(same("apps.kubernetes.io/pod-index"), &sets), 2);
    assert_eq!(nodes_when_apart(same("controller-revision-hash"), &sets), 3);
}

#[test]
fn a_listing_of_a_cluster_counts_each_live_pod_once() {
    let pod = |name: &str, phase: &str, (kind, owner): (&str, &str)| {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1", "controller": true});
        let metadata =
            json!({"name": name, "labels": {"pod-template-hash": "5d"}, "ownerReferences": [owner]});
        let spec = json!({"nodeName": "old", "containers": [{"name": "a"}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": phase}})
    };
    let items = [
        pod("live", "Running", ("ReplicaSet", "api-5d")),
        pod("done", "Succeeded", ("Job", "gone")),
        pod("evicted", "Failed", ("ReplicaSet", "api-5d")),
        pod("web-5d-x", "Running", ("ReplicaSet", "web-5d")),
        pod("agent-x", "Running", ("DaemonSet", "agent")),
        pod("etcd-old", "Running", ("Node", "old")),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let job = workload("Job", "old", "1", "") + "status: {conditions: [{type: Complete, status: 'True'}]}";
    let report = as_json(&[POOL, &list, &job, &workload("Deployment", "web", "1", "")]);
    assert_eq!(report["nodes"][0]["pods"], json!(["default/live", "default/web-0"]));
    for note in
        ["Pods that have succeeded or failed", "Jobs that have", "kubectl get pods,daemonsets", "static pods"]
    {
        assert!(report["notes"].to_string().contains(note), "{note}");
    }
}

#[test]
fn every_form_of_list_is_unpacked_and_what_is_missing_is_noted() {
    let fields = "metadata: {name: a}, spec: {runtimeClassName: kata, containers: [{name: a}]}";
    for list in [
        format!("{{apiVersion: v1, kind: PodList, items: [{{{fields}}}]}}"),
        format!("{{apiVersion: v1, kind: list, items: [{{apiVersion: v1, kind: Pod, {fields}}}]}}"),
        format!("[{{apiVersion: v1, kind: Pod, {fields}}}]"),
    ] {
        let report = as_json(&[POOL, &list]);
        assert_eq!(report["nodes"][0]["pods"], json!(["default/a"]), "{list}");
        assert!(report["notes"].to_string().contains("so no overhead is counted"));
    }
    let sources = [("pool.yaml", POOL), ("pods.yaml", "")]
        .map(|(name, text)| Source { name: name.to_owned(), text: text.to_owned() });
    assert!(
        simulate(&sources, &Settings::default())
            .unwrap()
            .notes
            .contains(&"pods.yaml has no objects".to_owned())
    );
}

#[test]
fn a_bad_file_is_named_with_its_object_and_field() {
    let web = |cpu, more| workload("Deployment", "web", cpu, more);
    for (text, expected) in [
        (String::new(), "the files have no workload and no NodePool"),
        ("a: [".to_owned(), "all.yaml: it is not valid YAML"),
        ("{a: 1, a: 2}".to_owned(), "duplicate mapping key: a at line 1"),
        ("just words".to_owned(), "all.yaml: document 1 is not a Kubernetes object"),
        ("apiVersion: v1".to_owned(), "all.yaml: document 1 has no kind"),
        (web("1", "replica: 2"), "all.yaml: document 1, Deployment web: unknown field spec.replica"),
        (web("1", "replicas: many"), "all.yaml: document 1, Deployment web: spec.replicas: invalid type"),
        (web("1", "replicas: -1"), "it asks for -1 pods"),
        (web("1", "replicas: 2000000000"), "beyond 500000"),
        (web("1 core", ""), "spec.template.spec.containers[0].resources.requests.cpu: \"1 core\" is not"),
        (web("-1", ""), "spec.containers[0].resources is invalid: cpu"),
        (web("1", "").replace("Deployment", "Deploymnet"), "did you mean Deployment?"),
        (web("1", "").replace("apps/v1", "v1"), "its apiVersion must be apps/v1"),
        (format!("{}---\n{}", web("1", ""), web("2", "")), "it is given twice"),
        (
            format!("{}---\n{}", web("1", ""), workload("Job", "web", "1", "")),
            "its pod default/web-0 has the same name",
        ),
        (
            POOL.replace("In,", "Gt,"),
            "NodePool default: spec.template.spec.requirements: karpenter.k8s.aws/instance-family: Gt needs",
        ),
    ] {
        let error = run(&[&text]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
