//! Whether the controller's pods run, and one of them leads.

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use keelson_runtime::path;
use keelson_runtime::util::shorten;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::Selector;
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::check::{Area, Check};
use super::setup::Setup;
use crate::cluster::Objects;
use crate::installation::presence::{self, Presence, ready_replicas, title, wanted_replicas};

const VERSION_LABEL: &str = "app.kubernetes.io/version";
const LONGEST_CAUSE: usize = 400;

pub async fn check(setup: &Setup) -> Result<Vec<Check>> {
    let installation = setup.installation()?;
    let presence = presence::of(installation).await;
    let Some(deployment) = &installation.deployment else {
        return Ok(vec![match presence {
            Presence::Running(how) => {
                Check::passed(Area::Controller, format!("no Deployment was found, but {how}"))
            }
            Presence::Unknown(why) => Check::unchecked(Area::Controller, why),
            Presence::Stopped(why) | Presence::Untraced(why) => Check::warning(
                Area::Controller,
                format!("no keelson seems to run: {why}"),
                "install the chart, or pass --controller-namespace if it is installed",
            ),
        }]);
    };
    let (ready, wanted) = (ready_replicas(deployment), wanted_replicas(deployment));
    let place =
        format!("-n {} deployment/{}", deployment.namespace().unwrap_or_default(), deployment.name_any());
    let mut message = format!("{} has {ready} of {wanted} pods ready", title(deployment));
    let mut checks = vec![if wanted == 0 {
        Check::failed(Area::Controller, message, format!("`kubectl scale {place} --replicas=1`"))
    } else if ready < wanted {
        message.extend(trouble(&installation.context.kube, deployment).await.map(|why| format!(": {why}")));
        let remedy = format!("mend what `kubectl describe {place}` and `kubectl logs {place}` show");
        Check::failed(Area::Controller, message, remedy).only_if(ready == 0)
    } else {
        Check::passed(Area::Controller, message)
    }];
    checks.extend(match presence {
        _ if ready == 0 => None,
        _ if installation.options.shadow => {
            Some(Check::passed(Area::Controller, "it is a shadow, and takes no lease"))
        }
        Presence::Running(how) => Some(Check::passed(Area::Controller, how)),
        Presence::Stopped(why) => {
            Some(Check::failed(Area::Controller, why, format!("`kubectl logs {place}` says why")))
        }
        Presence::Untraced(why) | Presence::Unknown(why) => Some(Check::unchecked(Area::Controller, why)),
    });
    let own = env!("CARGO_PKG_VERSION");
    if let Some(version) = deployment.labels().get(VERSION_LABEL).filter(|version| *version != own) {
        let message = format!("it is keelson {version}, and these checks are those of {own}");
        checks.push(Check::warning(
            Area::Controller,
            message,
            format!("run the doctor of {version}, or upgrade"),
        ));
    }
    Ok(checks)
}

/// What a pod or the Deployment gives as the cause.
async fn trouble(client: &Client, deployment: &Deployment) -> Option<String> {
    let selector = Selector::try_from(deployment.spec.as_ref()?.selector.clone()).ok()?;
    let mut found = None;
    let look = |page: Vec<DynamicObject>| {
        found = found.take().or_else(|| page.iter().find_map(|pod| cause(&pod.data["status"])));
        Ok(())
    };
    let pods = Objects::new(client, ApiResource::erase::<Pod>(&()));
    let params = ListParams::default().labels_from(&selector);
    pods.pages_of(deployment.namespace().as_deref(), params, look).await.ok()?;
    found.or_else(|| cause(&json!(deployment.status)))
}

fn cause(status: &Value) -> Option<String> {
    // The last line of a crashed controller's log is its error.
    let crash = path::text(status, "containerStatuses[].lastState.terminated.message")
        .and_then(|it| it.lines().last());
    let waiting = ["message", "reason"]
        .map(|it| path::text(status, &format!("containerStatuses[].state.waiting.{it}")));
    let conditions = path::all(status, "conditions[]");
    let blocked = conditions.iter().find(|it| {
        (it["type"] == "PodScheduled" && it["status"] == "False")
            || (it["type"] == "ReplicaFailure" && it["status"] == "True")
    });
    let crash = crash.filter(|_| path::all(status, "containerStatuses[].ready").contains(&&json!(false)));
    let cause = crash.or(waiting[0]).or(waiting[1]).or(blocked.and_then(|it| it["message"].as_str()));
    cause.map(|cause| shorten(cause, LONGEST_CAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_named_by_its_last_line_and_only_while_it_lasts() {
        let crashed = |ready: bool, state: Value| {
            let last = json!({"terminated": {"message": "starting\nerror: no AWS region\n"}});
            cause(&json!({"containerStatuses": [{"ready": ready, "state": state, "lastState": last}]}))
        };
        assert_eq!(
            crashed(false, json!({"waiting": {"reason": "CrashLoopBackOff"}})).unwrap(),
            "error: no AWS region"
        );
        assert_eq!(crashed(true, json!({"running": {}})), None);
        let unplaced =
            json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no nodes"}]});
        assert_eq!(cause(&unplaced).unwrap(), "no nodes");
    }
}
