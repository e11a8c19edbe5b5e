//! What the parts of a campaign share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use keelson_sandbox::{Sandbox, Signal, wait_for};
use tokio::sync::broadcast;

use crate::front::WatchTrouble;
use crate::referee::Referee;
use crate::replicas::Replica;
use crate::saboteur::{Mood, Saboteur};
use crate::{Protection, Settings};

pub struct Arena {
    pub replicas: Mutex<Vec<Arc<Replica>>>,
    pub sandbox: Sandbox,
    pub settings: Settings,
    pub referee: Referee,
    /// Each is for the open watches of the kind with this plural, or for all if it is empty.
    pub watch_troubles: broadcast::Sender<(&'static str, WatchTrouble)>,
    saboteur: Mutex<Saboteur>,
}

impl Arena {
    pub fn new(sandbox: Sandbox, settings: Settings) -> Self {
        Self {
            replicas: Mutex::default(),
            sandbox,
            referee: Referee::default(),
            watch_troubles: broadcast::Sender::new(16),
            saboteur: Saboteur::new(settings.seed, if settings.soak { 0 } else { settings.kill_percent })
                .into(),
            settings,
        }
    }

    pub fn saboteur(&self) -> MutexGuard<'_, Saboteur> {
        lock(&self.saboteur)
    }

    pub fn lacks(&self, protection: Protection) -> bool {
        self.settings.without == Some(protection)
    }

    pub fn leader(&self) -> Option<Arc<Replica>> {
        let holder = self.referee.holder()?;
        lock(&self.replicas).iter().find(|replica| replica.number == holder).cloned()
    }

    /// Watches that have gone silent stay so, until the controller notices.
    pub fn calm(&self) {
        self.saboteur().mood = Mood::Calm;
        self.sandbox.gateway().clear_faults();
    }

    /// Returns once the sandbox has stopped. A request in flight holds the arena, and would keep it running.
    pub async fn end(self: Arc<Self>) -> Result<()> {
        lock(&self.replicas).iter().for_each(|replica| replica.signal(Signal::KILL));
        let mut shared = Some(self);
        let is_dropped = async || {
            shared = shared.take().and_then(|arena| Arc::try_unwrap(arena).err());
            shared.is_none()
        };
        wait_for("the last requests to end", is_dropped, |it| *it).await.map(drop)
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
