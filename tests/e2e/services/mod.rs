//! IAM's and ECR's kinds, from kubectl to the emulated AWS.

mod access;
mod edits;
mod example;
mod faults;
mod life;
mod names;
mod secrets;

use keelson_ecr::repository;
use keelson_iam::{instance_profile, policy, role};
use keelson_sandbox::{Element, wait_for};
use serde_json::{Value, json};

use crate::harness::{Cluster, Name, to};

const POLICY: Name = (&policy::KIND, "read");
const ROLE: Name = (&role::KIND, "app");
const PROFILE: Name = (&instance_profile::KIND, "hosts");
const REPOSITORY: Name = (&repository::KIND, "images");
/// Each after what it refers to.
pub const ALL: [Name; 4] = [POLICY, ROLE, PROFILE, REPOSITORY];

const POLICY_ARN: &str = "arn:aws:iam::123456789012:policy/team/read";
const REPOSITORY_ARN: &str = "arn:aws:ecr:us-east-1:123456789012:repository/team/images";
const ARNS: [&str; 4] = [
    REPOSITORY_ARN,
    "arn:aws:iam::123456789012:instance-profile/hosts",
    POLICY_ARN,
    "arn:aws:iam::123456789012:role/team/app",
];
const MANAGED: &str = "arn:aws:iam::aws:policy/ReadOnlyAccess";
const EVERY_SECOND: &str = "--reconcile-default-resync-seconds=1";
const SHORT_WINDOW: &str = "--consistency-window-seconds=1";

async fn cluster() -> Cluster {
    let cluster = Cluster::bare().await;
    cluster.install(&[keelson_iam::KINDS, keelson_ecr::KINDS].concat()).await;
    cluster
}

/// Its resource has what percent-encoding could spoil.
pub fn allow(action: &str) -> String {
    let statement = json!({"Effect": "Allow", "Action": action, "Resource": "arn:aws:s3:::a+b %41/*"});
    format!("{:#}", json!({"Version": "2012-10-17", "Statement": [statement]}))
}

/// IAM reads an account back as the ARN of its root.
fn for_account(account: &str, action: &str) -> String {
    let statement = json!({"Effect": "Allow", "Principal": {"AWS": account}, "Action": action});
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

fn trust() -> String {
    for_account("111111111111", "sts:AssumeRole")
}

fn keep_last(count: u32) -> String {
    let selection = json!({"tagStatus": "any", "countType": "imageCountMoreThan", "countNumber": count});
    json!({"rules": [{"rulePriority": 1, "selection": selection, "action": {"type": "expire"}}]}).to_string()
}

pub fn spec_of((kind, _): Name) -> Value {
    let mut spec = match kind.name.kind {
        "Policy" => {
            json!({"name": "read", "path": "/team/", "description": "Reads", "policyDocument": allow("s3:GetObject")})
        }
        "Role" => json!({
            "name": "app",
            "path": "/team/",
            "description": "The app",
            "assumeRolePolicyDocument": trust(),
            "policyRefs": [to(POLICY.1)],
            "permissionsBoundary": MANAGED,
            "inlinePolicies": {"a": allow("s3:PutObject"), "b": allow("s3:ListBucket"), "c": allow("s3:DeleteObject")},
        }),
        "InstanceProfile" => json!({"name": "hosts", "roleRef": to(ROLE.1)}),
        _ => json!({
            "name": "team/images",
            "encryptionConfiguration": {"encryptionType": "KMS", "kmsKey": "alias/images"},
            "imageTagMutability": "IMMUTABLE",
            "policy": for_account("111111111111", "ecr:BatchGetImage"),
            "lifecyclePolicy": keep_last(10),
        }),
    };
    spec["tags"] = json!([{"key": "team", "value": "a"}]);
    spec
}

async fn create(cluster: &Cluster, name: Name<'_>) {
    cluster.create(name, json!({"spec": spec_of(name)})).await;
}

async fn build(cluster: &Cluster) {
    for name in ALL {
        create(cluster, name).await;
    }
    all_ready(cluster).await;
}

async fn all_ready(cluster: &Cluster) {
    for name in ALL {
        cluster.ready(name).await;
    }
}

/// Each is deleted before those that need it.
async fn remove_all(cluster: &Cluster) {
    for name in ALL {
        cluster.delete(name).await;
    }
    for name in ALL {
        cluster.gone(name).await;
    }
}

async fn iam(cluster: &Cluster, action: &str, parameters: &[(&str, &str)]) -> Element {
    cluster.gateway().iam(action, parameters).await.unwrap()
}

async fn ecr(cluster: &Cluster, action: &str, mut input: Value) -> Value {
    input["repositoryName"] = json!("team/images");
    cluster.gateway().ecr(action, input).await.unwrap()
}

/// All that AWS says of an object's resource, read without any of keelson's conversions.
async fn described(cluster: &Cluster, (kind, _): Name<'_>) -> String {
    let gateway = cluster.gateway();
    if kind.service == "ecr" {
        let mut all = String::new();
        for action in
            ["DescribeRepositories", "ListTagsForResource", "GetRepositoryPolicy", "GetLifecyclePolicy"]
        {
            let input = json!({"repositoryName": "team/images", "resourceArn": REPOSITORY_ARN});
            all += &gateway.ecr(action, input).await.unwrap_or_default().to_string();
        }
        return all;
    }
    let get = async |action, parameter| gateway.iam(action, &[parameter]).await.unwrap_or_default();
    match kind.name.kind {
        "Policy" => {
            let policy = get("GetPolicy", ("PolicyArn", POLICY_ARN)).await;
            let version = [
                ("PolicyArn", POLICY_ARN),
                ("VersionId", policy.text("GetPolicyResult/Policy/DefaultVersionId")),
            ];
            format!("{policy}{}", gateway.iam("GetPolicyVersion", &version).await.unwrap_or_default())
        }
        "Role" => {
            let details = get("GetAccountAuthorizationDetails", ("Filter.member.1", "Role")).await;
            let details = details.all("GetAccountAuthorizationDetailsResult/RoleDetailList/member");
            let own =
                details.into_iter().find(|role| role.text("RoleName") == "app").cloned().unwrap_or_default();
            let policies = [own.all("RolePolicyList"), own.all("AttachedManagedPolicies")];
            format!("{}{policies:?}", get("GetRole", ("RoleName", "app")).await)
        }
        _ => get("GetInstanceProfile", ("InstanceProfileName", "hosts")).await.to_string(),
    }
}

/// Waits until AWS has each of `parts`. One that starts with `!` must be absent.
async fn until_in_aws(cluster: &Cluster, name: Name<'_>, parts: &[&str]) {
    let holds = |all: &String| {
        parts
            .iter()
            .all(|part| part.strip_prefix('!').map_or(all.contains(part), |absent| !all.contains(absent)))
    };
    wait_for(&format!("{} to have {parts:?}", name.1), async || described(cluster, name).await, holds)
        .await
        .unwrap();
}
