//! Whether a keelson acts on the cluster, by its lease and its Deployment.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use keelson_api::LEASE;
use keelson_runtime::kubernetes::call;
use kube::{Api, Client, ResourceExt};

use super::Installation;

/// A leader renews every two seconds.
const SECOND_LOOK: Duration = Duration::from_secs(5);

/// Each with the evidence.
pub enum Presence {
    Running(String),
    Stopped(String),
    /// There is no trace of one, but one outside the cluster need leave none.
    Untraced(String),
    Unknown(String),
}

pub async fn of(installation: &Installation) -> Presence {
    let Installation { context, options, deployment } = installation;
    match deployment {
        Some(deployment) if options.shadow => {
            return Presence::Stopped(format!("{} is a shadow", title(deployment)));
        }
        Some(deployment) if ready_replicas(deployment) == 0 => {
            return Presence::Stopped(format!("{} has no ready pod", title(deployment)));
        }
        Some(deployment) if !options.elects_a_leader() => {
            return Presence::Running(format!("{} has a ready pod, and takes no lease", title(deployment)));
        }
        _ => {}
    }
    let namespace = options.lease_namespace(&context.namespace);
    let title = format!("the lease {namespace}/{LEASE}");
    let holder = async {
        let api = Api::<Lease>::namespaced(context.kube.clone(), namespace);
        let Some(lease) = call(&format!("read {title}"), api.get_opt(LEASE)).await? else { return Ok(None) };
        holder(&context.kube, &lease).await.map(Some)
    };
    match holder.await {
        Ok(Some(Some(holder))) => Presence::Running(format!("{holder} holds {title}")),
        Ok(None) if deployment.is_none() => {
            Presence::Untraced(format!("neither its Deployment nor {title} was found"))
        }
        Ok(_) => Presence::Stopped(format!("nothing renews {title}")),
        Err(error) => Presence::Unknown(error.to_string()),
    }
}

/// Who renews a lease. One that seems to have run out is read again, as this machine's clock may be wrong.
pub async fn holder(client: &Client, lease: &Lease) -> Result<Option<String>> {
    let spec = lease.spec.clone().unwrap_or_default();
    let Some(holder) = spec.holder_identity.filter(|holder| !holder.is_empty()) else { return Ok(None) };
    let age = spec.renew_time.as_ref().map(|time| Timestamp::now().duration_since(time.0).as_secs());
    if age.is_some_and(|age| age.abs() <= spec.lease_duration_seconds.unwrap_or_default().into()) {
        return Ok(Some(holder));
    }
    tokio::time::sleep(SECOND_LOOK).await;
    let api = Api::<Lease>::namespaced(client.clone(), &lease.namespace().unwrap_or_default());
    let later = call("read a lease", api.get_opt(&lease.name_any())).await?.and_then(|it| it.spec);
    Ok(later.filter(|it| it.renew_time != spec.renew_time).and_then(|it| it.holder_identity))
}

pub fn ready_replicas(deployment: &Deployment) -> i32 {
    deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or_default()
}

pub fn wanted_replicas(deployment: &Deployment) -> i32 {
    deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1)
}

pub fn title(deployment: &Deployment) -> String {
    format!("the Deployment {}/{}", deployment.namespace().unwrap_or_default(), deployment.name_any())
}
