//! One run: a new sandbox with the controller in it, and the meters on both.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use keelson_sandbox::{Gateway, Options, Sandbox};
use tokio::time::{sleep, timeout};

use crate::Settings;
use crate::audit::Writes;
use crate::cluster::Cluster;
use crate::controller::{self, Access, Controller};
use crate::procfs::Usage;
use crate::report::{Figures, figures};

/// A controller may say that it is ready before it holds its lease or has filled its caches.
pub const WARM_UP: Duration = Duration::from_secs(5);

pub struct Trial<'a> {
    pub settings: &'a Settings,
    pub cluster: Cluster,
    sandbox: &'a Sandbox,
    pub controller: Controller,
}

/// The meters' readings at the start of what is measured.
pub struct Start {
    pub instant: Instant,
    time: Timestamp,
    cpu_seconds: f64,
}

/// Runs `scenario` until it ends, or the controller or the sandbox does.
pub async fn run(
    settings: &Settings,
    options: Options,
    flags: &[String],
    scenario: impl AsyncFnOnce(&Trial<'_>) -> Result<Figures>,
) -> Result<Figures> {
    in_sandbox(settings, options, async |sandbox, access| {
        Trial::new(sandbox, settings, access, flags)?.when_warm(scenario).await
    })
    .await
}

/// Runs `work` in a new sandbox that is prepared for the controller, and keeps the logs if it fails.
pub async fn in_sandbox(
    settings: &Settings,
    options: Options,
    work: impl AsyncFnOnce(&Sandbox, &Access) -> Result<Figures>,
) -> Result<Figures> {
    let sandbox =
        Sandbox::start(Options { spends_memory: true, progress: Arc::new(|_| {}), ..options }).await?;
    let outcome = async { work(&sandbox, &controller::install(&sandbox, settings).await?).await }.await;
    if outcome.is_err() || settings.keep_logs {
        sandbox.keep_logs();
        if let Err(error) = record_state(&sandbox).await {
            eprintln!("cannot record the last state: {error:#}");
        }
        eprintln!("The logs are kept in {}", sandbox.logs().display());
    }
    outcome
}

async fn record_state(sandbox: &Sandbox) -> Result<()> {
    let calls = sandbox.gateway().calls();
    let calls: Vec<_> = calls.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    fs::write(sandbox.logs().join("aws-calls.jsonl"), calls.join("\n"))?;
    let kinds =
        sandbox.kubectl(["get", "crds", "-o=jsonpath={range .items[*]}{.metadata.name},{end}"]).run().await?;
    let objects = sandbox.kubectl(["get", &format!("{kinds}nodes,leases"), "-A", "-o=yaml"]).run().await?;
    Ok(fs::write(sandbox.logs().join("objects.yaml"), objects)?)
}

impl<'a> Trial<'a> {
    /// Starts the controller.
    pub fn new(
        sandbox: &'a Sandbox,
        settings: &'a Settings,
        access: &Access,
        flags: &[String],
    ) -> Result<Self> {
        let cluster =
            Cluster { client: sandbox.client(), deadline: Duration::from_secs(settings.deadline_seconds) };
        Ok(Self {
            settings,
            cluster,
            sandbox,
            controller: Controller::spawn(sandbox, settings, access, flags)?,
        })
    }

    /// Runs `work` until it ends, or the controller or the sandbox does.
    pub async fn while_alive<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            Err(error) = controller::failure(&self.controller.process) => Err(error),
            Err(error) = self.sandbox.failure() => Err(error),
        }
    }

    /// The same, once the controller is ready and warm.
    pub async fn when_warm<T>(&self, work: impl AsyncFnOnce(&Trial<'_>) -> Result<T>) -> Result<T> {
        self.while_alive(async {
            self.controller.until_ready().await?;
            sleep(WARM_UP).await;
            work(self).await
        })
        .await
    }

    pub fn gateway(&self) -> &Gateway {
        self.sandbox.gateway()
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.controller.process.id())
    }

    /// Also empties the gateway's record of calls.
    pub fn start(&self) -> Result<Start> {
        self.gateway().reset_calls();
        Ok(Start { cpu_seconds: self.usage()?.cpu_seconds, time: Timestamp::now(), instant: Instant::now() })
    }

    pub fn cpu_seconds(&self, start: &Start) -> Result<f64> {
        Ok(self.usage()?.cpu_seconds - start.cpu_seconds)
    }

    pub fn writes(&self, start: &Start) -> Result<Writes> {
        Writes::during(&(start.time..Timestamp::now()), &self.sandbox.logs())
    }

    /// What the controller has used since `start`, for each of so many periods. Peak memory is of its whole life.
    pub fn costs(&self, start: &Start, periods: u32) -> Result<Figures> {
        let (usage, calls, writes) = (self.usage()?, self.gateway().calls(), self.writes(start)?);
        let each = |total: f64| total / f64::from(periods);
        Ok(figures([
            ("AWS calls", each(calls.len() as f64)),
            ("AWS writes", each(calls.iter().filter(|call| call.write).count() as f64)),
            ("Kubernetes writes", each(writes.objects.into())),
            ("lease writes", each(writes.leases.into())),
            ("CPU seconds", each(usage.cpu_seconds - start.cpu_seconds)),
            ("peak MiB", usage.peak_mib),
            ("anonymous MiB", usage.anonymous_mib),
        ]))
    }

    /// Returns when the gateway has had more than `seen` calls of these actions, with their number.
    pub async fn next_call(&self, actions: &[&str], seen: usize) -> usize {
        loop {
            let count = actions.iter().map(|action| self.gateway().count(action)).sum();
            if count > seen {
                return count;
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Holds `work` to the deadline.
    pub async fn within<T>(&self, what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| {
            let last = self.gateway().calls().pop().map(|call| (call.action, call.error));
            anyhow!("it took over {:?}; the last AWS call and its error were {last:?}", self.cluster.deadline)
        };
        timeout(self.cluster.deadline, work)
            .await
            .map_err(late)
            .flatten()
            .with_context(|| format!("waiting for {what}"))
    }
}
