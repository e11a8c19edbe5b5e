//! How ACK's and Karpenter's Deployments are known, and what they act on.

use serde::Deserialize;

use crate::reconcile::Scope;

#[derive(Clone, Debug)]
pub struct Rival {
    /// The group of keelson's whose work it does.
    pub group: String,
    pub api_group: String,
    pub title: String,
    pub lease: String,
}

/// What keelson acts on of one group.
#[derive(Clone, Debug)]
pub struct Share {
    pub rival: Rival,
    /// Each kind's name and plural.
    pub kinds: Vec<(String, String)>,
    pub scope: Scope,
}

/// What is read of a Deployment, of its template, or of a pod.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    template: Option<Box<Workload>>,
    containers: Vec<Container>,
    service_account_name: Option<String>,
    termination_grace_period_seconds: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    replicas: i32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Container {
    image: String,
    args: Vec<String>,
    env: Vec<Variable>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: String,
}

const AUTOSCALER: &str = "autoscaler";

impl Rival {
    /// `api_group` is as `ec2.services.k8s.aws`.
    pub fn ack(api_group: &str) -> Self {
        let group = api_group.split('.').next().unwrap_or_default().to_owned();
        let (title, lease) = (format!("ACK's {group} controller"), format!("ack-{api_group}"));
        Self { group, api_group: api_group.to_owned(), title, lease }
    }

    pub fn karpenter() -> Self {
        let [group, api_group, title, lease] =
            [AUTOSCALER, "karpenter.sh", "Karpenter", "karpenter-leader-election"].map(str::to_owned);
        Self { group, api_group, title, lease }
    }

    pub fn is_karpenter(&self) -> bool {
        self.group == AUTOSCALER
    }

    pub fn container_in<'a>(&self, workload: &'a Workload) -> Option<&'a Container> {
        workload.pod().containers.iter().find(|container| self.runs_in(container))
    }

    /// By the image's repository, under any registry, or by a variable that only its chart sets.
    fn runs_in(&self, container: &Container) -> bool {
        let (repository, has) = (container.image().0, |name| container.variable(name).is_some());
        // keelson takes their variables too.
        if container.args.first().is_some_and(|first| first == "run") {
            return false;
        }
        if self.is_karpenter() {
            let names = ["/karpenter/controller", "/karpenter", "/karpenter-controller"];
            return names.iter().any(|name| repository.ends_with(name)) || has("KARPENTER_SERVICE");
        }
        let name = format!("{}-controller", self.group);
        repository.ends_with(&format!("aws-controllers-k8s/{name}"))
            || repository.ends_with(&format!("/ack-{name}"))
            || (repository.ends_with(&name) && has("ACK_SYSTEM_NAMESPACE"))
    }
}

impl Share {
    pub fn of_autoscaler() -> Self {
        let kinds = vec![("NodeClaim".to_owned(), "nodeclaims".to_owned())];
        Self { rival: Rival::karpenter(), kinds, scope: Scope::default() }
    }

    /// A plural and a namespace, empty for all, in which both would act.
    pub fn overlap(&self, rival: &Container) -> Option<(String, String)> {
        if rival.flag("--watch-selectors").parse().is_ok_and(|labels| self.scope.labels.excludes(&labels)) {
            return None;
        }
        let (kinds, namespaces) = (rival.list("--reconcile-resources"), rival.list("--watch-namespace"));
        let is_run = |kind: &str| kinds.is_empty() || kinds.iter().any(|it| it.eq_ignore_ascii_case(kind));
        let (_, plural) = self.kinds.iter().find(|(kind, _)| is_run(kind))?;
        let namespace = match namespaces.is_empty() {
            true => self.scope.namespaces.first().map_or("", String::as_str),
            false => namespaces.into_iter().find(|it| self.scope.watches(it))?,
        };
        Some((plural.clone(), namespace.to_owned()))
    }
}

impl Workload {
    /// Not so a Deployment that has no pods and wants none.
    pub fn is_active(&self) -> bool {
        self.spec.replicas != Some(0) || self.status.replicas > 0
    }

    pub(super) fn service_account(&self) -> &str {
        self.pod().service_account_name.as_deref().unwrap_or("default")
    }

    pub(super) fn grace_seconds(&self) -> u64 {
        self.pod().termination_grace_period_seconds.unwrap_or(30)
    }

    fn pod(&self) -> &Spec {
        self.spec.template.as_ref().map_or(&self.spec, |template| &template.spec)
    }
}

impl Container {
    pub fn tag(&self) -> &str {
        self.image().1
    }

    /// The repository, which has a slash before its last part, and the tag.
    fn image(&self) -> (String, &str) {
        let image = self.image.split('@').next().unwrap_or_default();
        let (folder, file) = image.rsplit_once('/').unwrap_or(("", image));
        let (name, tag) = file.split_once(':').unwrap_or((file, ""));
        (format!("{folder}/{name}"), tag)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|variable| variable.name == name).map(|variable| variable.value.as_str())
    }

    fn list(&self, flag: &str) -> Vec<&str> {
        self.flag(flag).split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// Empty if its value is kept elsewhere, so that it narrows nothing.
    fn flag(&self, flag: &str) -> &str {
        let after = self.args.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
        let joined = self.args.iter().filter_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='));
        let value = after.chain(joined).next_back().unwrap_or_default();
        let value = match value.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')')) {
            Some(name) => self.variable(name).unwrap_or_default(),
            None => value,
        };
        if value.contains("$(") { "" } else { value }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn container(fields: Value) -> Container {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_rival_is_known_under_a_mirror_and_a_namesake_is_not_taken_for_one() {
        let group = |image: &str, variable: &str| {
            let container = container(json!({"image": image, "env": [{"name": variable}]}));
            let all =
                [Rival::ack("ec2.services.k8s.aws"), Rival::ack("iam.services.k8s.aws"), Rival::karpenter()];
            all.into_iter().find(|rival| rival.runs_in(&container)).map(|it| it.group).unwrap_or_default()
        };
        assert_eq!(group("mirror.test:5000/karpenter/controller:1.14.0@sha256:ab", ""), "autoscaler");
        assert_eq!(group("mirror.test/x:1", "KARPENTER_SERVICE"), "autoscaler");
        assert_eq!(group("mirror.test/aws-controllers-k8s/iam-controller:1", ""), "iam");
        assert_eq!(group("mirror.test/ec2-controller:1", "ACK_SYSTEM_NAMESPACE"), "ec2");
        assert_eq!(group("mirror.test/iam-controller:1", ""), "");
        assert_eq!(group("mirror.test/aws-controllers-k8s/s3-controller:1", "ACK_SYSTEM_NAMESPACE"), "");
    }

    #[test]
    fn an_ack_of_other_namespaces_labels_or_kinds_shares_nothing_and_one_of_unknown_scope_shares_all() {
        let share = Share {
            rival: Rival::ack("ec2.services.k8s.aws"),
            kinds: vec![("VPC".into(), "vpcs".into()), ("Subnet".into(), "subnets".into())],
            scope: Scope {
                namespaces: ["a".into(), "b".into()].into(),
                labels: "by=keelson".parse().unwrap(),
            },
        };
        let overlap = |args: &[&str]| {
            let env = json!([{"name": "SET", "value": "c, b"}, {"name": "ELSEWHERE", "valueFrom": {}}]);
            let found = share.overlap(&container(json!({"args": args, "env": env})));
            found.map(|(plural, namespace)| format!("{plural} in {namespace}")).unwrap_or_default()
        };
        assert_eq!(overlap(&[]), "vpcs in a");
        assert_eq!(overlap(&["--watch-namespace", "$(SET)", "--reconcile-resources=subnet"]), "subnets in b");
        assert_eq!(overlap(&["--watch-namespace", "$(ELSEWHERE)"]), "vpcs in a");
        assert_eq!(overlap(&["--watch-namespace=c,$(ELSEWHERE)"]), "vpcs in a");
        assert_eq!(overlap(&["--watch-namespace=c"]), "");
        assert_eq!(overlap(&["--watch-selectors=tier=web"]), "vpcs in a");
        assert_eq!(overlap(&["--watch-selectors", "by!=keelson"]), "");
        assert_eq!(overlap(&["--reconcile-resources", "Instance"]), "");
    }
}
