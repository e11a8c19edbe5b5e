//! IAM's policy simulator. The policies in force hold for every caller, so they answer for any principal.

use super::Authorizer;
use super::policy::{Access, Decision};
use crate::gateway::wire::{AwsResult, Reply, Request};
use crate::gateway::xml::Element;
use crate::lock;

impl Authorizer {
    pub fn simulate(&self, request: &Request) -> AwsResult<Reply> {
        let (policies, parameters) = (lock(&self.0).policies.clone(), &request.parameters);
        parameters.required("PolicySourceArn")?;
        let mut resources = parameters.strings("ResourceArns.member");
        resources.extend(resources.is_empty().then(|| "*".to_owned()));
        let mut results = Vec::new();
        for action in parameters.strings("ActionNames.member") {
            for resource in &resources {
                let mut access = Access::new(&action, Some(resource.clone()));
                for entry in parameters.list("ContextEntries.member") {
                    for value in entry.strings("ContextKeyValues.member") {
                        access = access.with(entry.text("ContextKeyName"), &value);
                    }
                }
                let decision = match policies.iter().map(|it| it.decide(&access)).max() {
                    Some(Decision::Allowed) | None => "allowed",
                    Some(Decision::NotAllowed) => "implicitDeny",
                    Some(Decision::Denied) => "explicitDeny",
                };
                let missing = policies.iter().flat_map(|it| it.missing_keys(&access));
                let missing = missing.map(|key| Element::leaf("member", key));
                let fields = [
                    ("EvalActionName", &*action),
                    ("EvalResourceName", resource),
                    ("EvalDecision", decision),
                ];
                results.push(
                    Element::record("member", &fields).with(Element::new("MissingContextValues", missing)),
                );
            }
        }
        let result = [Element::leaf("IsTruncated", false), Element::new("EvaluationResults", results)];
        let result = Element::new("SimulatePrincipalPolicyResult", result);
        Ok(Reply::ok(request.protocol, Element::new("SimulatePrincipalPolicyResponse", [result])))
    }
}
