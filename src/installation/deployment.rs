//! The chart's Deployment, and the flags that it gives the controller.

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use keelson_runtime::accounts::is_aws_region;
use keelson_runtime::kubernetes::KubernetesError;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Client, ResourceExt};

use crate::cluster::Objects;
use crate::terminal::note;

const CHART_LABEL: &str = "helm.sh/chart";
/// Whoever edits the Deployment must not choose where the user's credentials go or which of their files
/// is read. The rest concerns the pod alone.
const NOT_TAKEN: [&str; 5] =
    ["aws-endpoint-url", "aws-identity-endpoint-url", "price-table", "healthz-addr", "metrics-addr"];

/// Of several, the first that is no shadow.
pub async fn find(client: &Client, namespace: Option<&str>) -> Result<Option<Deployment>> {
    let mut found = Vec::<Deployment>::new();
    let keep = |page: Vec<DynamicObject>| {
        let is_ours =
            |it: &DynamicObject| it.labels().get(CHART_LABEL).is_some_and(|it| it.starts_with("keelson-"));
        found.extend(page.into_iter().filter(is_ours).filter_map(|it| it.try_parse().ok()));
        Ok(())
    };
    let deployments = Objects::new(client, ApiResource::erase::<Deployment>(&()));
    match deployments.pages_of(namespace, ListParams::default().labels(CHART_LABEL), keep).await {
        Err(error) if error.downcast_ref().is_some_and(KubernetesError::is_forbidden) => {
            note("Deployments may not be listed, so the controller's flags are taken to be the defaults");
        }
        outcome => outcome?,
    }
    found.retain(|deployment| controller(deployment).is_some());
    found.sort_by_key(|deployment| {
        arguments(deployment).iter().any(|it| it == "--shadow" || it == "--shadow=true")
    });
    if let [first, _, ..] = found.as_slice() {
        note(&format!(
            "keelson is installed {} times. Using the flags of {}/{}; --controller-namespace chooses another",
            found.len(),
            first.namespace().unwrap_or_default(),
            first.name_any()
        ));
    }
    Ok(found.into_iter().next())
}

/// Each as `--name` or `--name=value`, variables too. Those that this version lacks are left out.
pub fn flags(deployment: &Deployment, run: &clap::Command) -> Vec<String> {
    let mut flags = Vec::<String>::new();
    for argument in arguments(deployment).iter().skip(1) {
        // That is how a container's arguments spell a dollar sign.
        let argument = argument.replace("$$", "$");
        match flags.last_mut().filter(|last| !argument.starts_with("--") && !last.contains('=')) {
            Some(last) => *last += &format!("={argument}"),
            None => flags.push(argument),
        }
    }
    for variable in controller(deployment).and_then(|it| it.env.as_ref()).into_iter().flatten() {
        let reader = run.get_arguments().find(|it| it.get_env().is_some_and(|name| name == &*variable.name));
        let reader = reader.filter(|it| it.get_action().takes_values()).and_then(clap::Arg::get_long);
        match (reader.filter(|name| flags.iter().all(|flag| name_of(flag) != *name)), &variable.value) {
            (Some(name), Some(value)) => flags.push(format!("--{name}={value}")),
            (Some(name), None) if variable.value_from.is_some() => {
                note(&format!(
                    "the controller's {} is not read from its source. Pass it as `-- --{name}=...`",
                    variable.name
                ));
            }
            _ => {}
        }
    }
    let is_known = |name| run.get_arguments().any(|it| it.get_long() == Some(name));
    flags
        .iter()
        .filter(|flag| is_known(name_of(flag)) && !NOT_TAKEN.contains(&name_of(flag)))
        .cloned()
        .collect()
}

/// A region becomes part of the host that the user's signed requests go to.
pub fn check_region(flags: &[String]) -> Result<()> {
    let mut regions = flags.iter().filter_map(|flag| flag.strip_prefix("--aws-region="));
    match regions.find(|region| !region.is_empty() && !is_aws_region(region)) {
        Some(region) => {
            bail!("the controller's region {region:?} is not one of AWS's. To use it, pass --aws-region")
        }
        None => Ok(()),
    }
}

pub fn name_of(flag: &str) -> &str {
    flag.strip_prefix("--").and_then(|rest| rest.split('=').next()).unwrap_or_default()
}

fn controller(deployment: &Deployment) -> Option<&Container> {
    let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
    containers.iter().find(|it| it.args.iter().flatten().next().is_some_and(|first| first == "run"))
}

fn arguments(deployment: &Deployment) -> &[String] {
    controller(deployment).and_then(|it| it.args.as_deref()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use clap::Args;
    use serde_json::json;

    use super::*;

    #[test]
    fn flags_and_variables_are_taken_but_no_endpoint_and_nothing_unknown() {
        let args =
            ["run", "--cluster-name", "prod", "--aws-endpoint-url=http://elsewhere", "--newer=1", "--shadow"];
        let env =
            [("CLUSTER_NAME", "other"), ("DELETION_POLICY", "retain"), ("AWS_IDENTITY_ENDPOINT_URL", "x")];
        let env = env.map(|(name, value)| json!({"name": name, "value": value}));
        let pod =
            json!({"containers": [{"name": "proxy"}, {"name": "controller", "args": args, "env": env}]});
        let deployment = serde_json::from_value(json!({"spec": {"selector": {}, "template": {"spec": pod}}}));
        let run = crate::run::Options::augment_args(clap::Command::new("run"));
        assert_eq!(
            flags(&deployment.unwrap(), &run),
            ["--cluster-name=prod", "--shadow", "--deletion-policy=retain"]
        );
    }

    #[test]
    fn a_region_that_would_lead_to_another_host_is_refused() {
        let check = |region: &str| check_region(&[format!("--aws-region={region}")]);
        assert!(check("us-gov-west-1").is_ok());
        assert!(check("s3").unwrap_err().to_string().contains("\"s3\" is not one of AWS's"));
    }
}
