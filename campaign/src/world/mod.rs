//! Plays the users: creates, edits and deletes objects, and scales workloads.

mod kinds;
mod network;
mod workloads;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use keelson_sandbox::fixtures::node_class;
use serde_json::json;
use tokio::time::sleep;

pub use self::kinds::{KINDS, Kind, RESTORED};
use self::network::Network;
pub use self::network::{BLOCKS, Object};
use self::workloads::APPS;
pub use self::workloads::{BUDGET, CPU_LIMIT, PROTECTED_APP};
use crate::arena::Arena;
use crate::objects::{CLAIMS, CLASSES, DEPLOYMENTS, POOLS, is_deleting, is_ready, name, text};

const PACE: Duration = Duration::from_millis(700);
/// Deletions are slower than creates under faults, and would pile up.
const MOST_LEAVING: usize = 12;

pub struct World<'a> {
    arena: &'a Arena,
    dice: Rng,
    pub network: Network,
    /// Objects that were deleted and may still be there, each with the ID of a resource that is to stay.
    leaving: Vec<(Object, Option<String>)>,
    pub retained: Vec<String>,
    /// By name, the first ID that each present object was seen with.
    pub first_ids: HashMap<String, String>,
    pub changes: usize,
}

impl<'a> World<'a> {
    pub fn new(arena: &'a Arena, dice: Rng) -> Self {
        Self {
            arena,
            dice,
            network: Network::default(),
            leaving: Vec::new(),
            retained: Vec::new(),
            first_ids: HashMap::new(),
            changes: 0,
        }
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.arena.create(CLASSES, &node_class("default")).await?;
        self.arena.create(POOLS, &workloads::pool()).await?;
        let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
        self.arena.create(budgets, &workloads::disruption_budget()).await?;
        for app in APPS {
            self.arena.create(DEPLOYMENTS, &app.deployment()).await?;
        }
        for _ in 0..20 {
            self.create().await?;
        }
        Ok(())
    }

    pub async fn change_for(&mut self, period: Duration) -> Result<()> {
        let end = Instant::now() + period;
        self.change_until("", Duration::MAX, async || Ok(Instant::now() >= end)).await
    }

    pub async fn change_until(
        &mut self,
        what: &str,
        patience: Duration,
        is_done: impl AsyncFn() -> Result<bool>,
    ) -> Result<()> {
        let started = Instant::now();
        while !is_done().await? {
            ensure!(started.elapsed() < patience, "waited {patience:?} for {what}");
            self.change().await?;
            sleep(PACE).await;
        }
        Ok(())
    }

    /// Leaves a kind alone, and returns once none of its objects is being deleted.
    pub async fn freeze(&mut self, kind: &'static Kind, patience: Duration) -> Result<()> {
        self.network.frozen = Some(kind);
        let (arena, path) = (self.arena, kind.path());
        let is_still = async || Ok(!arena.list(&path).await?.iter().any(is_deleting));
        self.change_until("deletions to end", patience, is_still).await?;
        self.note_ids(kind).await
    }

    pub fn thaw(&mut self) {
        self.network.frozen = None;
    }

    pub async fn finish(&self) -> Result<()> {
        for app in APPS {
            self.scale(app.name, app.last).await?;
        }
        Ok(())
    }

    pub async fn tear_down(&mut self) -> Result<()> {
        for app in APPS {
            self.arena.delete(&format!("{DEPLOYMENTS}/{}", app.name)).await?;
        }
        for collection in [POOLS, CLASSES] {
            self.arena.delete(&format!("{collection}/default")).await?;
        }
        while let Some(object) = self.network.objects.first().cloned() {
            ensure!(self.delete(&object).await?, "{} is no longer ready", object.name);
        }
        Ok(())
    }

    /// Returns those that have gone since the last look. From then on, a retained resource may not be touched.
    pub async fn note_departures(&mut self) -> Result<Vec<Object>> {
        let mut gone = Vec::new();
        for (object, retained) in std::mem::take(&mut self.leaving) {
            if !self.arena.get(&object.path()).await?.is_null() {
                self.leaving.push((object, retained));
            } else if let Some(id) = retained {
                self.arena.referee.forbid(&id);
                self.retained.push(id);
            } else {
                gone.push(object);
            }
        }
        Ok(gone)
    }

    async fn change(&mut self) -> Result<()> {
        match self.dice.u8(..100) {
            0..35 => self.create().await,
            35..62 => self.edit().await,
            62..72 => match self.network.pick(&mut self.dice).filter(|_| self.leaving.len() < MOST_LEAVING) {
                Some(index) => self.delete(&self.network.objects[index].clone()).await.map(drop),
                None => Ok(()),
            },
            72..90 => self.reuse_a_name().await,
            _ => self.change_workloads().await,
        }
    }

    async fn create(&mut self) -> Result<()> {
        let Some(object) = self.network.create(&mut self.dice) else { return Ok(()) };
        self.announce();
        self.arena.create(&object.kind.path(), &object.manifest()).await
    }

    async fn edit(&mut self) -> Result<()> {
        let Some(object) = self.network.edit(&mut self.dice) else { return Ok(()) };
        self.announce();
        self.note_ids(object.kind).await?;
        self.arena.patch(&object.path(), &json!({"spec": object.spec()})).await
    }

    async fn note_ids(&mut self, kind: &Kind) -> Result<()> {
        for object in self.arena.list(&kind.path()).await?.iter().filter(|it| !is_deleting(it)) {
            let Some(id) = object["status"][kind.id].as_str() else { continue };
            let first = self.first_ids.entry(name(object).to_owned()).or_insert_with(|| id.to_owned());
            ensure!(first == id, "{} had {first}, and now has {id}", name(object));
        }
        Ok(())
    }

    /// Returns whether it did. A resource that is to stay must be known, and a restored object must have adopted its.
    async fn delete(&mut self, object: &Object) -> Result<bool> {
        let present = self.arena.get(&object.path()).await?;
        if (object.is_retained || object.kind == RESTORED) && !is_ready(&present) {
            return Ok(false);
        }
        let removed = self.network.remove(&object.name, &mut self.dice);
        self.announce();
        for object in removed {
            self.arena.delete(&object.path()).await?;
            self.first_ids.remove(&object.name);
            let id = object.is_retained.then(|| text(&present["status"][object.kind.id]).to_owned());
            self.leaving.push((object, id));
        }
        Ok(true)
    }

    async fn reuse_a_name(&mut self) -> Result<()> {
        let gone = self.note_departures().await?.pop().filter(|it| self.network.frozen != Some(it.kind));
        let Some(object) = gone.filter(|_| self.dice.bool()).and_then(|it| self.network.revive(it)) else {
            return Ok(());
        };
        self.announce();
        self.arena.create(&object.kind.path(), &object.manifest()).await
    }

    async fn change_workloads(&mut self) -> Result<()> {
        self.changes += 1;
        match self.dice.u8(..12) {
            0 => {
                let labels = json!({"spec": {"template": {"metadata": {"labels": {"revision": self.changes.to_string()}}}}});
                self.arena.patch(&format!("{POOLS}/default"), &labels).await
            }
            1 => match self.arena.list(CLAIMS).await?.first() {
                Some(claim) => self.arena.delete(&format!("{CLAIMS}/{}", name(claim))).await,
                None => Ok(()),
            },
            _ => {
                let app = &APPS[self.dice.usize(..APPS.len())];
                let replicas = self.dice.u32(..=app.most);
                self.scale(app.name, replicas).await
            }
        }
    }

    async fn scale(&self, app: &str, replicas: u32) -> Result<()> {
        self.arena.patch(&format!("{DEPLOYMENTS}/{app}"), &json!({"spec": {"replicas": replicas}})).await
    }

    /// Comes before a change of the network is sent.
    fn announce(&mut self) {
        self.changes += 1;
        self.arena.referee.want(self.network.wanted_blocks());
    }
}
