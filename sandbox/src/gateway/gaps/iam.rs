//! IAM's roles, policies and instance profiles.

use serde_json::{Value, json};

use crate::gateway::account::Memory;
use crate::gateway::parameters::Parameters;
use crate::gateway::upstream::Upstream;
use crate::gateway::wire::{AwsError, AwsResult, Reply, Request};
use crate::gateway::xml::Element;

/// IAM may return fewer items than were asked for. Here it always does, so that callers must page.
const PAGE: usize = 2;
const TAG_LIMIT: usize = 50;
const ROLE: &str = "GetRoleResult/Role";
const SIGN_IN: &str = "MaxSigninSessionDuration";

pub(crate) async fn answer(moto: &Upstream, memory: &mut Memory, request: &Request) -> AwsResult<Reply> {
    let (iam, action, mut parameters) = (Iam(moto), request.action.as_str(), request.parameters.clone());
    iam.respell(action, &mut parameters).await?;
    if let Some(boundary) = parameters.get("PermissionsBoundary") {
        iam.call("GetPolicy", [("PolicyArn", boundary)]).await?;
    }
    let reply = match action {
        "CreateRole" | "UpdateRole" => iam.write_role(memory, action, parameters).await?,
        "GetRole" => {
            let mut reply = match iam.call(action, parameters.clone()).await {
                Ok(reply) => reply,
                Err(_) => {
                    respell(&mut parameters, "RoleName", &texts(&iam.roles().await?, "RoleName"));
                    iam.call(action, parameters).await?
                }
            };
            let role = reply.entry(ROLE);
            for (path, value) in memory.overlays.get(role.text("RoleId")).into_iter().flatten() {
                role.set(path, value);
            }
            reply
        }
        "UpdateAssumeRolePolicy" => {
            parameters.set("PolicyDocument", trust(parameters.text("PolicyDocument"))?);
            iam.call(action, parameters).await?
        }
        "CreatePolicy" => {
            refuse_taken(&iam.policies().await?, "PolicyName", &parameters)?;
            iam.call(action, parameters).await?
        }
        "GetPolicyVersion" => {
            let mut reply = iam.call(action, parameters).await?;
            let document = reply.entry("GetPolicyVersionResult/PolicyVersion/Document");
            let encoded: String = form_urlencoded::byte_serialize(document.content.as_bytes()).collect();
            document.content = encoded.replace('+', "%20");
            reply
        }
        "ListEntitiesForPolicy" => iam.users_of(parameters.text("PolicyArn")).await?,
        "DeletePolicy" => iam.delete_policy(parameters).await?,
        "RemoveRoleFromInstanceProfile" => {
            let profile = [("InstanceProfileName", parameters.text("InstanceProfileName"))];
            let profile = iam.call("GetInstanceProfile", profile).await?;
            let roles = profile.texts("GetInstanceProfileResult/InstanceProfile/Roles/member/RoleName");
            if !roles.contains(&parameters.text("RoleName")) {
                return Err(
                    AwsError::new("NoSuchEntity", "the profile does not have that role").with_status(404)
                );
            }
            iam.call(action, parameters).await?
        }
        "ListInstanceProfiles" => iam.page(action, "InstanceProfiles", parameters).await?,
        "ListRolePolicies" => iam.page(action, "PolicyNames", parameters).await?,
        "ListAttachedRolePolicies" => iam.page(action, "AttachedPolicies", parameters).await?,
        "ListPolicyVersions" => iam.page(action, "Versions", parameters).await?,
        _ if parameters != request.parameters => iam.call(action, parameters).await?,
        _ => return moto.forward(request).await,
    };
    Ok(Reply::ok(request.protocol, reply))
}

/// The ARNs of the account's roles, policies and instance profiles.
pub(crate) async fn inventory(moto: &Upstream) -> AwsResult<Vec<String>> {
    let iam = Iam(moto);
    let profiles = iam.list("ListInstanceProfiles", "InstanceProfiles", Parameters::default()).await?;
    let all = [iam.roles().await?, iam.policies().await?, profiles].concat();
    Ok(all.iter().map(|entity| entity.text("Arn").to_owned()).collect())
}

struct Iam<'a>(&'a Upstream);

impl Iam<'_> {
    async fn call(&self, action: &str, parameters: impl Into<Parameters>) -> AwsResult<Element> {
        self.0.query("iam", action, parameters).await
    }

    async fn list(&self, action: &str, list: &str, mut parameters: Parameters) -> AwsResult<Vec<Element>> {
        parameters.set("MaxItems", 1_000_000);
        let reply = self.call(action, parameters).await?;
        Ok(reply.all(&format!("{action}Result/{list}/member")).into_iter().cloned().collect())
    }

    async fn roles(&self) -> AwsResult<Vec<Element>> {
        self.list("ListRoles", "Roles", Parameters::default()).await
    }

    async fn policies(&self) -> AwsResult<Vec<Element>> {
        self.list("ListPolicies", "Policies", [("Scope", "Local")].into()).await
    }

    /// moto tells names apart by their letter case, so it is given the spelling that it knows.
    async fn respell(&self, action: &str, parameters: &mut Parameters) -> AwsResult<()> {
        let role = Parameters::from([("RoleName", parameters.text("RoleName"))]);
        match action {
            "AttachRolePolicy" | "DetachRolePolicy" | "PutRolePermissionsBoundary" | "CreateRole" => {
                for name in ["PolicyArn", "PermissionsBoundary"] {
                    let Some(arn) = parameters.get(name) else { continue };
                    if self.call("GetPolicy", [("PolicyArn", arn)]).await.is_err() {
                        let scope = if arn.contains("::aws:") { "AWS" } else { "Local" };
                        let known = self.list("ListPolicies", "Policies", [("Scope", scope)].into()).await?;
                        respell(parameters, name, &texts(&known, "Arn"));
                    }
                }
            }
            "PutRolePolicy" | "DeleteRolePolicy" => {
                let known = self.list("ListRolePolicies", "PolicyNames", role).await?;
                respell(
                    parameters,
                    "PolicyName",
                    &Vec::from_iter(known.iter().map(|it| it.content.as_str())),
                );
            }
            "TagRole" | "UntagRole" => {
                let known = self.list("ListRoleTags", "Tags", role).await?;
                for number in 1..=TAG_LIMIT {
                    for name in [format!("Tags.member.{number}.Key"), format!("TagKeys.member.{number}")] {
                        respell(parameters, &name, &texts(&known, "Key"));
                    }
                }
            }
            "AddRoleToInstanceProfile" | "RemoveRoleFromInstanceProfile" => {
                respell(parameters, "RoleName", &texts(&self.roles().await?, "RoleName"));
            }
            _ => {}
        }
        Ok(())
    }

    async fn page(&self, action: &str, list: &str, mut parameters: Parameters) -> AwsResult<Element> {
        let start: usize = parameters.number("Marker")?.unwrap_or(0);
        parameters.take("Marker");
        let path = parameters.text("PathPrefix").to_owned();
        let (mut items, end) = (self.list(action, list, parameters).await?, start.saturating_add(PAGE));
        // moto ignores the path, and gives the tags that IAM leaves out of every list.
        items.retain(|item| item.text("Path").starts_with(&path));
        items.iter_mut().for_each(|item| item.children.retain(|member| member.name != "Tags"));
        let has_more = items.len() > end;
        let page = Element::new(list, items.into_iter().skip(start).take(PAGE));
        let marker = has_more.then(|| Element::leaf("Marker", end));
        let result = [page, Element::leaf("IsTruncated", has_more)].into_iter().chain(marker);
        Ok(Element::new(&format!("{action}Response"), [Element::new(&format!("{action}Result"), result)]))
    }

    async fn write_role(
        &self,
        memory: &mut Memory,
        action: &str,
        mut parameters: Parameters,
    ) -> AwsResult<Element> {
        if parameters.number("MaxSessionDuration")?.is_some_and(|it: i64| !(3600..=43200).contains(&it)) {
            return Err(AwsError::new("ValidationError", "MaxSessionDuration must be from 3600 to 43200"));
        }
        let name = Parameters::from([("RoleName", parameters.text("RoleName"))]);
        if action == "CreateRole" {
            refuse_taken(&self.roles().await?, "RoleName", &parameters)?;
            parameters.set("AssumeRolePolicyDocument", trust(parameters.text("AssumeRolePolicyDocument"))?);
        } else {
            // moto resets what is left out.
            let role = self.call("GetRole", name.clone()).await?;
            for member in ["Description", "MaxSessionDuration"] {
                parameters.set_default(member, role.text(&format!("{ROLE}/{member}")));
            }
        }
        let sign_in = parameters.take(SIGN_IN);
        let reply = self.call(action, parameters).await?;
        if let Some(seconds) = sign_in.get("") {
            let id = self.call("GetRole", name).await?.text(&format!("{ROLE}/RoleId")).to_owned();
            memory.overlays.entry(id).or_default().insert(SIGN_IN, seconds.to_owned());
        }
        Ok(reply)
    }

    /// With the roles that have it as their boundary.
    async fn users_of(&self, arn: &str) -> AwsResult<Element> {
        let mut reply =
            self.call("ListEntitiesForPolicy", [("PolicyArn", arn), ("MaxItems", "1000000")]).await?;
        for role in self.roles().await? {
            let name = [("RoleName", role.text("RoleName"))];
            let role = self.call("GetRole", name).await?;
            if role.text(&format!("{ROLE}/PermissionsBoundary/PermissionsBoundaryArn")) == arn {
                reply
                    .entry("ListEntitiesForPolicyResult/PolicyRoles")
                    .children
                    .push(Element::record("member", &name));
            }
        }
        Ok(reply)
    }

    async fn delete_policy(&self, parameters: Parameters) -> AwsResult<Element> {
        if self.list("ListPolicyVersions", "Versions", parameters.clone()).await?.len() > 1 {
            return Err(conflict("DeleteConflict", "the policy has other versions than the default"));
        }
        let users = self.users_of(parameters.text("PolicyArn")).await?;
        let lists = ["PolicyGroups", "PolicyRoles", "PolicyUsers"];
        if lists
            .iter()
            .any(|list| !users.all(&format!("ListEntitiesForPolicyResult/{list}/member")).is_empty())
        {
            return Err(conflict("DeleteConflict", "the policy is in use"));
        }
        self.call("DeletePolicy", parameters).await
    }
}

fn texts<'a>(entities: &'a [Element], member: &str) -> Vec<&'a str> {
    entities.iter().map(|entity| entity.text(member)).collect()
}

fn respell(parameters: &mut Parameters, name: &str, known: &[&str]) {
    let given = parameters.get(name);
    if let Some(spelling) = known.iter().find(|it| given.is_some_and(|given| it.eq_ignore_ascii_case(given)))
    {
        parameters.set(name, spelling);
    }
}

/// Neither letter case nor the path tells two names apart.
fn refuse_taken(entities: &[Element], member: &str, parameters: &Parameters) -> AwsResult<()> {
    let name = parameters.text(member);
    match entities.iter().any(|entity| entity.text(member).eq_ignore_ascii_case(name)) {
        true => Err(conflict("EntityAlreadyExists", &format!("the name {name} is taken"))),
        false => Ok(()),
    }
}

fn conflict(code: &str, message: &str) -> AwsError {
    AwsError::new(code, message).with_status(409)
}

/// A trust policy as IAM keeps it: on one line, with a version, and with an account as the ARN of its root.
fn trust(document: &str) -> AwsResult<String> {
    let mut policy: Value = serde_json::from_str(document).unwrap_or_default();
    let malformed =
        || AwsError::new("MalformedPolicyDocument", "a trust policy needs statements with principals");
    for statement in one_or_many(policy.get_mut("Statement").ok_or_else(malformed)?) {
        let accounts = statement.get_mut("Principal").ok_or_else(malformed)?.get_mut("AWS");
        for principal in accounts.into_iter().flat_map(one_or_many) {
            if let Some(id) = principal.as_str().filter(|it| it.parse::<u64>().is_ok()) {
                *principal = json!(format!("arn:aws:iam::{id}:root"));
            }
        }
    }
    if policy["Version"].is_null() {
        policy["Version"] = json!("2008-10-17");
    }
    Ok(policy.to_string())
}

fn one_or_many(value: &mut Value) -> &mut [Value] {
    match value {
        Value::Array(items) => items,
        one => std::slice::from_mut(one),
    }
}
