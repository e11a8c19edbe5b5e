//! A task for each object, so that a slow or failing object holds up no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::chores::backoff;
use crate::fault::{CONFLICT, Fault};
use crate::shared::Shared;

const PASSES_AT_ONCE: usize = 128;

/// What one object's task remembers between its passes. It ends with the object, so that nothing
/// carries over to a new object of the same name.
pub trait Worker: Default + Send + 'static {
    const KIND: &str;

    /// The UID of the object that has this name now.
    fn uid(shared: &Shared, name: &str) -> Option<String>;

    /// Whether the object's next pass counts among those that may run at once.
    fn needs_turn(_: &Shared, _name: &str) -> bool {
        true
    }

    /// Returns how long to rest if nothing wakes the object.
    fn pass(&mut self, shared: &Shared, name: &str) -> impl Future<Output = Result<Duration, Fault>> + Send;
}

/// Returns once the unit is asked to stop and the passes in hand have ended.
pub async fn run<W: Worker>(shared: Arc<Shared>, mut wakes: UnboundedReceiver<String>) {
    let turns = Arc::new(Semaphore::new(PASSES_AT_ONCE));
    let mut alarms: HashMap<String, (String, Arc<Notify>)> = HashMap::new();
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            () = shared.stop.cancelled() => break,
            // The supervisor reports the panic and starts the unit again.
            Some(ended) = tasks.join_next() => if let Some(panic) = ended.err().and_then(|e| e.try_into_panic().ok()) {
                std::panic::resume_unwind(panic);
            },
            Some(name) = wakes.recv() => {
                let uid = W::uid(&shared, &name);
                if let Some((known, alarm)) = alarms.get(&name) {
                    alarm.notify_one();
                    if Some(known) == uid.as_ref() {
                        continue;
                    }
                    alarms.remove(&name);
                }
                if let Some(uid) = uid {
                    let alarm = Arc::new(Notify::new());
                    alarms.insert(name.clone(), (uid.clone(), alarm.clone()));
                    tasks.spawn(work::<W>(shared.clone(), name, uid, alarm, turns.clone()));
                }
            }
        }
    }
    tasks.join_all().await;
}

async fn work<W: Worker>(
    shared: Arc<Shared>,
    name: String,
    uid: String,
    alarm: Arc<Notify>,
    turns: Arc<Semaphore>,
) {
    let mut worker = W::default();
    let mut failures = 0;
    loop {
        let turn = if W::needs_turn(&shared, &name) { Some(turns.acquire().await) } else { None };
        if shared.stop.is_cancelled() || W::uid(&shared, &name).as_ref() != Some(&uid) {
            return;
        }
        let outcome = worker.pass(&shared, &name).await;
        drop(turn);
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        let rest = outcome.unwrap_or_else(|fault| {
            if fault.reason != CONFLICT && (!fault.passing || failures > 2) {
                tracing::warn!(kind = W::KIND, name, reason = fault.reason, "{fault}");
            }
            backoff(Duration::from_millis(500), failures, Duration::from_secs(60))
        });
        tokio::select! {
            () = shared.stop.cancelled() => {}
            () = alarm.notified() => {}
            () = sleep(rest) => {}
        }
    }
}
