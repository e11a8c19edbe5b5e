//! EKS's Pod Identity associations, which moto lacks. They can be read, and give no pod any credentials.

use serde_json::{Value, json};

use crate::gateway::Gateway;
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult};
use crate::lock;

impl Gateway {
    pub fn associate_pod_identity(&self, namespace: &str, service_account: &str, role_arn: &str) {
        let mut all = lock(&self.shared.account.pod_identities);
        let id = format!("a-{:017}", all.len());
        all.push(json!({
            "associationId": id, "namespace": namespace, "serviceAccount": service_account, "roleArn": role_arn,
        }));
    }
}

pub(crate) fn list(all: &[Value], parameters: &Parameters) -> Value {
    let keys = ["namespace", "serviceAccount"];
    let is_asked =
        |it: &&Value| keys.iter().all(|key| parameters.get(key).is_none_or(|asked| it[key] == asked));
    // A summary has no role.
    let summary =
        |it: &Value| keys.iter().chain(&["associationId"]).map(|key| (*key, it[key].clone())).collect();
    json!({"associations": all.iter().filter(is_asked).map(summary).collect::<Vec<Value>>()})
}

pub(crate) fn describe(all: &[Value], parameters: &Parameters) -> AwsResult<Value> {
    let found = all.iter().find(|it| it["associationId"] == parameters.text("associationId"));
    let missing = || AwsError::new("ResourceNotFoundException", "No such association").with_status(404);
    Ok(json!({"association": found.ok_or_else(missing)?}))
}
