//! Objects in, reports out.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod cluster;
mod constraints;
mod files;
mod manifests;
mod objects;
mod page;
mod savings;

use keelson_simulate::{Report, Settings, Source, simulate};
use serde_json::Value;

const POOL: &str = "
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5]}]
";

/// `more` is further fields of its spec.
fn workload(kind: &str, name: &str, cpu: &str, more: &str) -> String {
    let group = if kind == "Job" { "batch" } else { "apps" };
    format!(
        "apiVersion: {group}/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:\n  {more}\n  template:\n    spec:\n      \
         containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]\n"
    )
}

fn run(documents: &[&str]) -> Result<Report, String> {
    simulate(&file(&documents.join("\n---\n")), &Settings::default()).map_err(|error| format!("{error:#}"))
}

fn file(text: &str) -> [Source; 1] {
    [Source { name: "all.yaml".to_owned(), text: text.to_owned() }]
}

fn json_of(report: &Report) -> Value {
    serde_json::from_str(&report.to_json().unwrap()).unwrap()
}

fn as_json(documents: &[&str]) -> Value {
    json_of(&run(documents).unwrap())
}
