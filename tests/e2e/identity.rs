//! Gives a controller that a test starts by itself the chart's RBAC, and no more.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use keelson_sandbox::fixtures::{kubeconfig_of, kubeconfig_path};
use keelson_sandbox::{ApiCall, Sandbox, wait_for};
use kube::Api;
use serde_json::{Value, json};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/keelson");

/// `keelson run` has them all by default.
pub fn every_group() -> Vec<String> {
    let kinds = fs::read_to_string(format!("{CHART}/files/kinds.yaml")).unwrap();
    let kinds: Value = serde_saphyr::from_str(&kinds).unwrap();
    let groups: BTreeSet<_> =
        kinds["kinds"].as_array().unwrap().iter().map(|kind| kind["group"].as_str().unwrap()).collect();
    groups.into_iter().filter(|group| *group != "shared").map(str::to_owned).collect()
}

/// A kubeconfig for a controller in the default namespace, with the rights that the feature gates among
/// its `flags` call for.
pub async fn kubeconfig(sandbox: &Sandbox, flags: &[&str]) -> PathBuf {
    let gates = flags.iter().filter_map(|flag| flag.strip_prefix("--feature-gates="));
    let gates: Vec<_> = gates.flat_map(|gates| gates.split(',')).collect();
    let name = format!("local-{}", &keelson_runtime::util::digest(&json!(gates))[..6].to_lowercase());
    let values = gates.iter().map(|gate| format!("--set=featureGates.{gate}")).collect();
    let grants = [("create", "events.k8s.io", "events"), ("create", "coordination.k8s.io", "leases")];
    under_chart_rbac(sandbox, &name, values, &grants).await
}

/// With the rights that the chart gives a shadow, which must be to read alone.
pub async fn shadow_kubeconfig(sandbox: &Sandbox) -> PathBuf {
    let grants = [("list", "", "namespaces")];
    let path = under_chart_rbac(sandbox, "shadow", vec!["--set=shadow=true".into()], &grants).await;
    let roles = sandbox.kubectl(["get", "clusterrole/shadow", "role/shadow", "-ojsonpath={..verbs[*]}"]);
    let verbs = roles.run().await.unwrap();
    assert!(verbs.split_whitespace().all(|verb| ["get", "list", "watch"].contains(&verb)), "{verbs}");
    path
}

/// It is ready once each of `grants`, a verb, group and resource, has taken effect.
async fn under_chart_rbac(
    sandbox: &Sandbox,
    name: &str,
    values: Vec<String>,
    grants: &[(&str, &str, &str)],
) -> PathBuf {
    let path = kubeconfig_path(sandbox, name);
    if path.exists() {
        return path;
    }
    let render = sandbox
        .helm(["template", name, CHART, "-s=templates/serviceaccount.yaml", "-s=templates/rbac.yaml"])
        .arg(format!("--set=fullnameOverride={name},crds.install=false,settings.clusterName=a,aws.region=a"))
        .args(every_group().iter().map(|group| format!("--set=groups.{group}=true")))
        .args(values);
    let manifests = render.run().await.unwrap();
    sandbox.kubectl(["create", "--validate=false", "--filename=-"]).stdin(manifests).run().await.unwrap();
    for grant in grants {
        let granted = async || may(sandbox, name, *grant).await;
        wait_for("the roles to take effect", granted, |granted| *granted).await.unwrap();
    }
    kubeconfig_of(sandbox, "default", name).await.unwrap()
}

/// Fails a test whose controller was denied a call, even one whose failure it survived.
pub fn assert_nothing_denied(sandbox: &Sandbox) {
    let is_denied =
        |call: &ApiCall| !call.allowed && call.user.starts_with("system:serviceaccount:default:local-");
    let denied: Vec<_> = sandbox.api_calls().into_iter().filter(is_denied).collect();
    assert!(denied.is_empty() || std::thread::panicking(), "the chart's RBAC lacks {denied:#?}");
}

async fn may(sandbox: &Sandbox, account: &str, (verb, group, resource): (&str, &str, &str)) -> bool {
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:default:{account}"),
        "resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": "default"},
    }});
    let api = Api::<SubjectAccessReview>::all(sandbox.client());
    let reply = api.create(&Default::default(), &serde_json::from_value(review).unwrap()).await.unwrap();
    reply.status.is_some_and(|status| status.allowed)
}
