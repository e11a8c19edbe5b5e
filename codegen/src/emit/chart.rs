//! The CRDs as they are shipped, and the chart's data. The templates name no service and no kind, so a new
//! one needs no edit there.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{crd, health, rbac, yaml};
use crate::resolve::{Kind, Service};
use crate::tree::Tree;

const CHART: &str = "charts/keelson";
/// The workspace's, and so the binary's.
const VERSION: &str = env!("CARGO_PKG_VERSION");
const OLDEST_KUBERNETES: &str = "1.29";
const SHARED_API_GROUP: &str = "services.k8s.aws";

pub fn add(tree: &mut Tree, services: &[Service]) -> Result<()> {
    let (mut kinds, mut crds) = (Vec::new(), Vec::new());
    for service in services {
        for kind in &service.kinds {
            let crd = crd::of(service, kind);
            let mut entry = add_crd(tree, &service.name, crd.clone())?;
            let reads = foreign_targets(service, kind);
            if !reads.is_empty() {
                entry["reads"] = json!(reads);
            }
            kinds.push(entry);
            crds.push(crd);
        }
    }
    for crd in keelson_api::crds() {
        let group = if crd.spec.group == SHARED_API_GROUP { "shared" } else { "autoscaler" };
        kinds.push(add_crd(tree, group, json!(crd))?);
        crds.push(json!(crd));
    }
    health::add(tree, &crds)?;
    tree.add(format!("{CHART}/files/kinds.yaml"), yaml(&json!({"kinds": kinds}))?);
    tree.add(format!("{CHART}/files/rbac.yaml"), yaml(&rbac::rules())?);
    tree.add(format!("{CHART}/Chart.yaml"), yaml(&metadata())?);
    Ok(())
}

/// Returns its entry in kinds.yaml. `group` is the name that values and `--groups` choose it by.
fn add_crd(tree: &mut Tree, group: &str, mut crd: Value) -> Result<Value> {
    // Deleting a CRD deletes its objects, so each tool that prunes is told not to.
    let annotations = &mut crd["metadata"]["annotations"];
    annotations["argocd.argoproj.io/sync-options"] = json!("Prune=false,Delete=false");
    annotations["helm.sh/resource-policy"] = json!("keep");
    annotations["kustomize.toolkit.fluxcd.io/prune"] = json!("disabled");
    annotations[keelson_api::VERSION_ANNOTATION] = json!(VERSION);
    // Selects keelson's CRDs alone, where another controller's may have the same names.
    crd["metadata"]["labels"]["keelson.dev/api-group"] = crd["spec"]["group"].clone();
    let name = crd["metadata"]["name"].as_str().context("a CRD has no name")?;
    for folder in ["crds", &format!("{CHART}/files/crds")] {
        tree.add(format!("{folder}/{name}.yaml"), yaml(&crd)?);
    }
    let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
    Ok(json!({"group": group, "apiGroup": spec["group"], "kind": names["kind"], "plural": names["plural"]}))
}

/// The kinds of other API groups that its references and sensitive members read, as `<plural>.<API group>`.
fn foreign_targets(service: &Service, kind: &Kind) -> BTreeSet<String> {
    let exports = kind.references.iter().filter_map(|reference| reference.export.as_ref());
    let foreign = exports.filter(|export| export.group != service.group);
    let secrets = kind.fields.iter().any(|field| !field.secrets.is_empty()).then(|| "secrets.".to_owned());
    foreign.map(|export| format!("{}.{}", export.plural, export.group)).chain(secrets).collect()
}

fn metadata() -> Value {
    json!({
        "apiVersion": "v2",
        "name": "keelson",
        "description": "Runs AWS infrastructure, and the nodes on top of it, from Kubernetes objects",
        "type": "application",
        "version": VERSION,
        "appVersion": VERSION,
        // Without `-0`, a version with a suffix, as EKS's have, would not match.
        "kubeVersion": format!(">={OLDEST_KUBERNETES}.0-0"),
        "keywords": ["aws", "ec2", "autoscaler"],
        "annotations": {"licenses": env!("CARGO_PKG_LICENSE")},
    })
}
