//! `keelson crds apply`. It changes nothing unless it can finish every CRD.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use keelson_runtime::kubernetes::call;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::Condition;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::findings::{Finding, HELM_NAMESPACE, HELM_RELEASE, Situation};
use crate::cluster::{self, Crd, Objects};
use crate::terminal::printable;
use crate::terminal::say;

const FIELD_MANAGER: &str = "keelson-crds";
const HELM_POLICY: &str = "helm.sh/resource-policy";
const ESTABLISH_SECONDS: u32 = 60;

#[derive(clap::Args, Default)]
#[group(id = "apply-options")]
pub struct Options {
    /// Only clear stale stored versions and conversion webhooks, and leave the rest to Helm or a GitOps tool
    #[arg(long, conflicts_with_all = ["allow_downgrade", "take_ownership"])]
    repair_only: bool,

    /// Replace newer CRDs too. Objects lose the fields that only those have
    #[arg(long)]
    allow_downgrade: bool,

    /// Take CRDs over from another controller, or from the Helm release that they belong to
    #[arg(long)]
    take_ownership: bool,
}

#[derive(Debug, PartialEq)]
enum Step {
    /// Before the webhook goes, since old objects are read through it.
    Migrate,
    DropWebhook,
    LeaveHelm,
    Write,
}

pub async fn run(client: &Client, situations: &[Situation], options: &Options) -> Result<()> {
    let (mut plans, mut refusals) = (Vec::new(), String::new());
    for situation in situations {
        match plan(situation, options) {
            Ok(steps) => plans.push((situation, steps)),
            Err(why) => refusals += &format!("\n  {}: {why}", situation.own.name_any()),
        }
    }
    ensure!(refusals.is_empty(), "nothing was changed, because of these CRDs:{refusals}");
    for (situation, steps) in &plans {
        let name = situation.own.name_any();
        if steps.is_empty() && situation.installed.is_some() {
            say(&format!("{name}: unchanged"));
        }
        for step in steps {
            say(&format!("{name}: {}", take(client, situation, step).await?));
        }
    }
    for (situation, _) in plans.iter().filter(|(_, steps)| steps.contains(&Step::Write)) {
        until_established(client, &situation.own.name_any()).await?;
    }
    Ok(())
}

fn plan(situation: &Situation, options: &Options) -> Result<Vec<Step>, String> {
    let (mut steps, mut writes) = (Vec::new(), false);
    for finding in situation.findings() {
        match finding {
            Finding::BeingDeleted | Finding::NamesRefused(_) | Finding::StoresAnother(_) => {
                return Err(format!("{finding}; {}", finding.repair(situation, "")));
            }
            Finding::StaleVersions(_) => steps.push(Step::Migrate),
            Finding::Webhook => steps.push(Step::DropWebhook),
            _ if options.repair_only => {}
            Finding::Newer { .. } if !options.allow_downgrade => {
                return Err(format!("{finding}; add --allow-downgrade to replace it"));
            }
            Finding::Missing | Finding::Outdated { .. } | Finding::Newer { .. } => writes = true,
        }
    }
    match situation.release() {
        Some(_) if options.take_ownership => steps.push(Step::LeaveHelm),
        // Helm 4 would refuse its next upgrade, for a conflict over the schema.
        Some((name, namespace)) if writes => {
            return Err(format!(
                "it belongs to the Helm release {}; upgrade that, or add --take-ownership",
                printable(&format!("{namespace}/{name}"))
            ));
        }
        None if writes && situation.is_foreign() && !options.take_ownership => {
            return Err("it is not keelson's, so another controller may be using it; stop that one and add \
                        --take-ownership, or leave the CRD out with --groups, --kinds or --no-shared"
                .to_owned());
        }
        _ => {}
    }
    steps.extend(writes.then_some(Step::Write));
    Ok(steps)
}

/// Returns what was done.
async fn take(client: &Client, situation: &Situation, step: &Step) -> Result<String> {
    let (api, name) = (Api::<Crd>::all(client.clone()), situation.own.name_any());
    let (doing, params) = (format!("write the CRD {name}"), PatchParams::default());
    let merge = async |patch: Value| call(&doing, api.patch(&name, &params, &Patch::Merge(patch))).await;
    Ok(match step {
        Step::Migrate => {
            let version = situation.version();
            let count = rewrite(&Objects::of_crd(client, &situation.own)?).await.with_context(|| {
                format!("{name} keeps its stored versions, since not all of its objects could be written as {version}")
            })?;
            let patch = Patch::Merge(json!({"status": {"storedVersions": [version]}}));
            call(&doing, api.patch_status(&name, &params, &patch)).await?;
            format!("only {version} is stored now (objects written again: {count})")
        }
        Step::DropWebhook => {
            merge(json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}})).await?;
            "removed the conversion webhook".to_owned()
        }
        Step::LeaveHelm => {
            let annotations = json!({HELM_RELEASE: null, HELM_NAMESPACE: null});
            let labels = json!({"app.kubernetes.io/managed-by": null});
            merge(json!({"metadata": {"annotations": annotations, "labels": labels}})).await?;
            let kept = situation.installed.iter().any(|crd| crd.annotations().contains_key(HELM_POLICY));
            let warning =
                if kept { "" } else { ". Do not uninstall that release: Helm would still delete the CRD" };
            format!("taken over from Helm{warning}")
        }
        Step::Write => {
            let params = PatchParams::apply(FIELD_MANAGER).force();
            call(&doing, api.patch(&name, &params, &Patch::Apply(&situation.own))).await?;
            if situation.installed.is_some() { "updated" } else { "created" }.to_owned()
        }
    })
}

/// Any write, even of nothing, stores an object in the present version.
async fn rewrite(objects: &Objects) -> Result<usize> {
    let all = objects.list(|_| true).await?;
    objects.edit(&all, |object| without_old_managers(object, &objects.resource().api_version)).await?;
    Ok(all.len())
}

/// Server-side apply fails on an object whose managedFields name a version that its CRD no longer has.
fn without_old_managers(object: &ObjectMeta, api_version: &str) -> Value {
    let managers = object.managed_fields.iter().flatten();
    let (kept, old): (Vec<_>, Vec<_>) =
        managers.partition(|it| it.api_version.as_deref() == Some(api_version));
    match (kept.is_empty(), old.is_empty()) {
        (_, true) => json!({}),
        // The server takes an empty list for no change.
        (true, false) => json!({"managedFields": [{}]}),
        (false, false) => json!({"managedFields": kept}),
    }
}

async fn until_established(client: &Client, name: &str) -> Result<()> {
    for _ in 0..ESTABLISH_SECONDS * 4 {
        if is_crd_established().matches_object(cluster::installed(client, name).await?.as_ref()) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    bail!("the CRD {name} is not served after {ESTABLISH_SECONDS} s: `keelson crds check` may say why")
}

#[cfg(test)]
mod tests {
    use super::super::findings::tests::situation;
    use super::*;

    #[test]
    fn another_controllers_crd_is_not_replaced_unasked() {
        let theirs = situation("", &["a"], |_| {});
        assert!(plan(&theirs, &Options::default()).unwrap_err().contains("not keelson's"));
        assert_eq!(
            plan(&theirs, &Options { take_ownership: true, ..Options::default() }).unwrap(),
            [Step::Write]
        );
        assert_eq!(plan(&situation("0.9.0", &["a"], |_| {}), &Options::default()).unwrap(), [Step::Write]);
    }

    #[test]
    fn a_crd_of_helms_is_repaired_but_not_replaced_unasked() {
        let old = situation("", &["a"], |crd| {
            crd["metadata"]["annotations"] = json!({HELM_RELEASE: "old", HELM_NAMESPACE: "system"});
            crd["spec"]["conversion"] =
                json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": []}});
            crd["status"] = json!({"storedVersions": ["v1beta1", "v1"]});
        });
        assert!(plan(&old, &Options::default()).unwrap_err().contains("Helm release system/old"));
        let repair = Options { repair_only: true, ..Options::default() };
        assert_eq!(plan(&old, &repair).unwrap(), [Step::Migrate, Step::DropWebhook]);
        let take = Options { take_ownership: true, ..Options::default() };
        assert_eq!(
            plan(&old, &take).unwrap(),
            [Step::Migrate, Step::DropWebhook, Step::LeaveHelm, Step::Write]
        );
    }
}
