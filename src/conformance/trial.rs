//! The resources of one run, made and removed by the code that the controller uses.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use keelson_ec2::{Ec2, launch_template, route_table, security_group, vpc};
use keelson_runtime::aws::{Aws, AwsError, Cause, Operation, Service};
use keelson_runtime::kind::Kind;
use keelson_runtime::manager::Manager;
use keelson_runtime::reconcile::DEFAULT_CONSISTENCY_WINDOW;
use keelson_runtime::util::{digest, lock};
use serde_json::{Value, json};
use tokio::time::sleep;

pub const TAG: &str = "keelson.dev/conformance";
/// In an order in which they can be deleted.
static KINDS: [&Kind; 4] = [&launch_template::KIND, &route_table::KIND, &security_group::KIND, &vpc::KIND];

pub struct Trial {
    /// The value of [`TAG`].
    pub name: String,
    ec2: Arc<Ec2>,
    /// Each kind's name, and an ID.
    made: Mutex<BTreeSet<(&'static str, String)>>,
    asked: Mutex<BTreeSet<&'static str>>,
}

impl Trial {
    pub fn new(aws: Aws) -> Self {
        let name = format!("keelson-{}", digest(&json!((SystemTime::now(), std::process::id()))));
        Self { name, ec2: Arc::new(Ec2::new(aws)), made: Mutex::default(), asked: Mutex::default() }
    }

    pub fn manager(&self, kind: &'static Kind) -> Manager {
        Manager::new(kind, self.ec2.clone())
    }

    pub async fn read(&self, action: &'static str, input: Value) -> Result<Value, AwsError> {
        self.ec2.aws().call(Operation::read("ec2", action), || self.ec2.send(action, input.clone())).await
    }

    /// Creates with the same `token` have the same client token.
    pub async fn create(
        &self,
        kind: &'static Kind,
        mut spec: Value,
        token: &str,
    ) -> Result<String, AwsError> {
        let own = spec["tags"].as_array().cloned().unwrap_or_default();
        spec["tags"] = own.into_iter().chain([json!({"key": TAG, "value": self.name})]).collect();
        lock(&self.asked).insert(kind.name.kind);
        let id = self.manager(kind).create(&spec, &format!("{}-{token}", self.name)).await?;
        lock(&self.made).insert((kind.name.kind, id.clone()));
        Ok(id)
    }

    /// It also looks by tag, for what a create made whose reply never came.
    pub async fn clean_up(&self) -> Result<()> {
        let mut troubles = Vec::new();
        for kind in KINDS.into_iter().filter(|kind| lock(&self.asked).contains(kind.name.kind)) {
            let manager = self.manager(kind);
            let made = lock(&self.made).clone().into_iter().filter(|(name, _)| *name == kind.name.kind);
            let mut ids: BTreeSet<_> = made.map(|(_, id)| id).collect();
            match manager.tagged(TAG, &self.name).await {
                Ok(tagged) => ids.extend(tagged.into_iter().map(|resource| resource.id)),
                Err(error) => troubles.push(error.to_string()),
            }
            for id in ids {
                let is_free = async || match manager.delete(&id).await {
                    Err(error) if error.cause == Cause::InUse || error.cause.is_passing() => Ok(false),
                    outcome => outcome.map(|_| true),
                };
                troubles.extend(within_window(is_free).await.err().map(|error| format!("{id}: {error}")));
            }
        }
        if !troubles.is_empty() {
            bail!("delete what is left with the tag {TAG}={}: {}", self.name, troubles.join("; "));
        }
        Ok(())
    }
}

/// Returns how long it took to hold.
pub async fn within_window(holds: impl AsyncFn() -> Result<bool, AwsError>) -> Result<Duration> {
    let started = Instant::now();
    while !holds().await? {
        if started.elapsed() > DEFAULT_CONSISTENCY_WINDOW {
            bail!("it had not happened after {} s", DEFAULT_CONSISTENCY_WINDOW.as_secs());
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(started.elapsed())
}
