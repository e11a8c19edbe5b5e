//! Scenarios that are too large for the sandbox.
//!
//! The controller settles a small seed there. It is then started afresh behind two fronts, for `kubernetes` and
//! `ec2`, which show it many `copies` of the seed.

mod copies;
mod ec2;
mod kubernetes;
pub mod objects;
mod realistic;
pub mod relist;
mod route;
mod server;
mod store;

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use keelson_sandbox::Sandbox;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::copies::Copies;
use self::ec2::Ec2;
use self::kubernetes::{Kubernetes, Stores};
use self::server::Server;
use crate::Settings;
use crate::controller::Access;
use crate::report::{Figures, figures};
use crate::trial::Trial;

/// The controller is at rest once it uses less than `RESTING_CORES` for this long.
const REST: Duration = Duration::from_secs(3);
const RESTING_CORES: f64 = 0.03;
/// One that is still busy after this long is measured as it is.
const LONGEST_WAIT_FOR_REST: Duration = Duration::from_secs(30);

/// A controller behind the fronts.
struct World<'a> {
    trial: Trial<'a>,
    started: Instant,
    kubernetes: Server<Kubernetes>,
    ec2: Server<Ec2>,
}

/// What `settle` returns, from a controller that is then stopped.
async fn seed<T>(
    sandbox: &Sandbox,
    settings: &Settings,
    access: &Access,
    flags: &[String],
    settle: impl AsyncFnOnce(&Trial<'_>) -> Result<T>,
) -> Result<T> {
    let trial = Trial::new(sandbox, settings, access, flags)?;
    let seed = trial.when_warm(settle).await.context("settling the seed")?;
    trial.controller.process.terminate().await?;
    Ok(seed)
}

/// Every object of a kind in the real API server.
async fn read_all(trial: &Trial<'_>, kind: &ApiResource) -> Result<Vec<Value>> {
    let api = Api::<DynamicObject>::all_with(trial.cluster.client.clone(), kind);
    let list = trial.within(&kind.plural, async { Ok(api.list(&ListParams::default()).await?) }).await?;
    let typed = |object: DynamicObject| {
        let mut object = json!(object);
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.kind));
        object
    };
    Ok(list.into_iter().map(typed).collect())
}

impl<'a> World<'a> {
    async fn start(
        sandbox: &'a Sandbox,
        settings: &'a Settings,
        real: &Access,
        (copies, stores): (Copies, Stores),
        flags: &[String],
    ) -> Result<Self> {
        let kubernetes = Server::start(Kubernetes::new(sandbox.client(), stores)).await?;
        let ec2 = Server::start(Ec2::new(sandbox.gateway().clone(), Arc::new(copies))).await?;
        let mut config: Value = serde_json::from_slice(&fs::read(&real.kubeconfig)?)?;
        config["clusters"][0]["cluster"] = json!({"server": kubernetes.url});
        config["users"][0]["user"] = json!({});
        let kubeconfig = sandbox.directory().join("front-kubeconfig");
        fs::write(&kubeconfig, config.to_string())?;
        let access =
            Access { kubeconfig, aws_endpoint: ec2.url.clone(), api_server: real.api_server.clone() };
        sandbox.gateway().reset_calls();
        Ok(Self {
            started: Instant::now(),
            trial: Trial::new(sandbox, settings, &access, flags)?,
            kubernetes,
            ec2,
        })
    }

    /// Fails if the controller has done what a settled world gives it no cause for.
    fn check(&self) -> Result<()> {
        self.kubernetes.check()?;
        self.ec2.check()?;
        let mut writes = self.trial.gateway().writes().into_iter();
        if let Some(call) = writes.find(|call| !call.parameters.contains_key("DryRun")) {
            bail!("the controller wrote to AWS: {} {:?}", call.action, call.parameters);
        }
        Ok(())
    }

    /// Returns when nothing is lacking, with the seconds since the controller's start.
    async fn until(&self, what: &str, lack: impl AsyncFn() -> Option<String>) -> Result<f64> {
        let (began, deadline) = (Instant::now(), self.trial.cluster.deadline);
        let waiting = async {
            loop {
                self.check()?;
                let Some(lack) = lack().await else { return Ok(self.started.elapsed().as_secs_f64()) };
                ensure!(began.elapsed() < deadline, "it took over {deadline:?}: {lack}");
                sleep(Duration::from_millis(100)).await;
            }
        };
        self.trial.while_alive(waiting).await.with_context(|| format!("waiting for {what}"))
    }

    async fn listed(&self) -> Result<f64> {
        self.until("a list of everything", async || self.kubernetes.front.unlisted()).await
    }

    /// Returns the seconds from the 410 until everything is watched again.
    async fn relist(&self) -> Result<f64> {
        let expired = self.started.elapsed().as_secs_f64();
        self.kubernetes.front.expire();
        Ok(self.listed().await? - expired)
    }

    /// Lets the controller finish what it has in hand, and returns its peak so far.
    async fn rest(&self) -> Result<f64> {
        let began = Instant::now();
        loop {
            let before = self.trial.usage()?;
            sleep(REST).await;
            let after = self.trial.usage()?;
            let cores = (after.cpu_seconds - before.cpu_seconds) / REST.as_secs_f64();
            if cores < RESTING_CORES || began.elapsed() > LONGEST_WAIT_FOR_REST {
                return Ok(after.peak_mib);
            }
        }
    }

    /// Of the controller's whole life.
    fn costs(&self) -> Result<Figures> {
        self.check()?;
        let (usage, calls, writes) =
            (self.trial.usage()?, self.ec2.front.calls(), self.kubernetes.front.writes());
        eprintln!("AWS calls: {calls:?}\nKubernetes writes: {writes:?}");
        Ok(figures([
            ("seconds in all", self.started.elapsed().as_secs_f64()),
            ("AWS calls", calls.values().sum::<usize>() as f64),
            ("Kubernetes writes", writes.values().sum::<usize>() as f64),
            ("CPU seconds", usage.cpu_seconds),
            ("resident MiB", usage.resident_mib),
            ("peak MiB", usage.peak_mib),
            ("anonymous MiB", usage.anonymous_mib),
        ]))
    }
}
