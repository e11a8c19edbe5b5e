//! Kubernetes Events, written in the background and never repeated within a few minutes.
//!
//! kube's recorder folds Events that differ only in their message into one, which would hide a new cause.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use crate::kubernetes;
use crate::util::{digest, lock, shorten};

const QUIET_PERIOD: Duration = Duration::from_secs(300);
/// The API server's limit for a note.
const NOTE_LIMIT: usize = 1024;
/// Beyond this many unwritten Events, new ones are dropped: conditions and logs say the same.
const BACKLOG: usize = 2000;
const WRITERS: usize = 4;

#[derive(Clone)]
pub struct Events(Arc<Shared>);

struct Shared {
    client: Client,
    /// Nothing is written without one.
    instance: Option<String>,
    recent: Mutex<Recent>,
    writers: Semaphore,
    backlog: TaskTracker,
}

impl Events {
    /// `instance` names this process, such as by its pod.
    pub fn new(client: Client, instance: &str) -> Self {
        Self::of(client, Some(shorten(instance, 128)))
    }

    pub(crate) fn silent(client: Client) -> Self {
        Self::of(client, None)
    }

    fn of(client: Client, instance: Option<String>) -> Self {
        Self(Arc::new(Shared {
            client,
            instance,
            recent: Mutex::new(Recent { seen: HashMap::new(), swept: Instant::now() }),
            writers: Semaphore::new(WRITERS),
            backlog: TaskTracker::new(),
        }))
    }

    pub fn normal(&self, object: &ObjectReference, reason: &str, note: &str) {
        self.publish(object, "Normal", reason, note);
    }

    pub fn warning(&self, object: &ObjectReference, reason: &str, note: &str) {
        self.publish(object, "Warning", reason, note);
    }

    /// Gives unwritten Events a moment before the process ends.
    pub async fn flush(&self) {
        self.0.backlog.close();
        let _ = timeout(Duration::from_secs(2), self.0.backlog.wait()).await;
    }

    fn publish(&self, object: &ObjectReference, severity: &str, reason: &str, note: &str) {
        let Some(instance) = &self.0.instance else { return };
        let key = digest(&json!([object.uid, object.namespace, object.name, reason, note]));
        if self.0.backlog.len() >= BACKLOG || !lock(&self.0.recent).admit(key, Instant::now()) {
            return;
        }
        let namespace = object.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let name = object.name.as_deref().unwrap_or("keelson");
        // An Event's name is stricter than some objects' names.
        let prefix: String =
            name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(50).collect();
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{prefix}-")), ..ObjectMeta::default() },
            regarding: Some(object.clone()),
            type_: Some(severity.to_owned()),
            reason: Some(reason.to_owned()),
            note: Some(shorten(note, NOTE_LIMIT)),
            action: Some("Reconcile".to_owned()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("keelson".to_owned()),
            reporting_instance: Some(instance.clone()),
            ..Event::default()
        };
        let shared = self.0.clone();
        self.0.backlog.spawn(async move {
            let _turn = shared.writers.acquire().await;
            let api = Api::<Event>::namespaced(shared.client.clone(), &namespace);
            let Err(error) =
                kubernetes::call("write an Event", api.create(&PostParams::default(), &event)).await
            else {
                return;
            };
            if lock(&shared.recent).admit(error.to_string(), Instant::now()) {
                tracing::warn!("{error}");
            }
        });
    }
}

struct Recent {
    seen: HashMap<String, Instant>,
    swept: Instant,
}

impl Recent {
    fn admit(&mut self, key: String, now: Instant) -> bool {
        if now - self.swept >= QUIET_PERIOD {
            self.seen.retain(|_, seen| now - *seen < QUIET_PERIOD);
            self.swept = now;
        }
        let repeat = self.seen.get(&key).is_some_and(|seen| now - *seen < QUIET_PERIOD);
        if !repeat {
            self.seen.insert(key, now);
        }
        !repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_held_back_for_the_quiet_period_and_then_forgotten() {
        let start = Instant::now();
        let mut recent = Recent { seen: HashMap::new(), swept: start };
        assert!(recent.admit("a".into(), start));
        assert!(recent.admit("b".into(), start));
        assert!(!recent.admit("a".into(), start + QUIET_PERIOD / 2));
        assert!(recent.admit("a".into(), start + QUIET_PERIOD));
        assert_eq!(recent.seen.len(), 1);
    }
}
