//! Keeps two controller processes running, as a Deployment would.

use std::convert::Infallible;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Error, Result, bail, ensure};
use keelson_sandbox::fixtures::kubeconfig_for;
use keelson_sandbox::{Process, Signal};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Protection;
use crate::arena::{Arena, lock};
use crate::front::Fronts;
use crate::objects::text;
use crate::stage::NAMESPACE;

pub const RESYNC: Duration = Duration::from_secs(15);
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/keelson/leases/keelson-leader-election";

/// One process. A restarted replica is a new one.
pub struct Replica {
    pub number: usize,
    pub process: OnceLock<Process>,
}

impl Replica {
    pub fn signal(&self, signal: Signal) {
        // It may have ended by itself.
        let _ = self.process.get().map(|process| process.signal(signal));
    }
}

pub async fn keep_running(arena: &Arc<Arena>) -> Error {
    let Err(error) = tokio::try_join!(keep_one_running(arena), keep_one_running(arena));
    error
}

async fn keep_one_running(arena: &Arc<Arena>) -> Result<Infallible> {
    loop {
        let replica = {
            let mut all = lock(&arena.replicas);
            let replica = Arc::new(Replica { number: all.len(), process: OnceLock::new() });
            all.push(replica.clone());
            replica
        };
        let fronts = Fronts::open(arena, &replica).await?;
        let process = spawn(arena, replica.number, &fronts)?;
        let process = replica.process.get_or_init(|| process);
        let status = process.wait_within(Duration::MAX).await?;
        // It exits with 1 when it loses the lease, or starts while the API server is away.
        let is_expected = status.code() == Some(1) || status.signal() == Some(Signal::KILL.as_raw());
        ensure!(
            is_expected,
            "replica {} ended with {status}: see {}",
            replica.number,
            process.log_path().display()
        );
        // Most leases are freed at once, or the campaign would spend its time waiting for them.
        if replica.number % 20 != 5 {
            vacate_lease(arena, replica.number).await?;
        }
        sleep(Duration::from_millis(300)).await;
    }
}

fn spawn(arena: &Arena, number: usize, fronts: &Fronts) -> Result<Process> {
    let kubeconfig = arena.sandbox.directory().join(format!("kubeconfig-{number}"));
    kubeconfig_for(&fronts.kubernetes, &kubeconfig)?;
    let window = if arena.lacks(Protection::Idempotency) { 1 } else { 20 };
    let command = arena.sandbox.command(std::path::absolute(&arena.settings.controller)?);
    command
        .args([
            "run",
            "--cluster-name=sandbox",
            "--groups=ec2,autoscaler",
            "--isolated-vpc",
            "--max-deletions=0",
        ])
        .args(["--healthz-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0", "--http-client-timeout=5s"])
        .arg(format!("--consistency-window-seconds={window}"))
        .arg(format!("--reconcile-default-resync-seconds={}", RESYNC.as_secs()))
        .args(arena.lacks(Protection::Lease).then_some("--disable-leader-election"))
        .env("KUBECONFIG", kubeconfig)
        .env("AWS_ENDPOINT_URL", &fronts.aws)
        .env("ACK_SYSTEM_NAMESPACE", NAMESPACE)
        .env("POD_NAME", format!("replica-{number}"))
        .spawn()
}

async fn vacate_lease(arena: &Arena, number: usize) -> Result<()> {
    let lease = arena.get(LEASE).await?;
    if !text(&lease["spec"]["holderIdentity"]).starts_with(&format!("replica-{number}_")) {
        return Ok(());
    }
    let version = &lease["metadata"]["resourceVersion"];
    arena
        .patch(
            LEASE,
            &json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": Value::Null}}),
        )
        .await
}

/// A panic in one kind does not end the process.
pub fn refuse_panics(arena: &Arena) -> Result<()> {
    for process in lock(&arena.replicas).iter().filter_map(|replica| replica.process.get()) {
        if let Some(line) = process.log().lines().find(|line| line.contains("panicked")) {
            bail!("a replica panicked: {line}");
        }
    }
    Ok(())
}
