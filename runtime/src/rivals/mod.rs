//! ACK and Karpenter act on the same objects as keelson, so a group stands down while its rival runs.
//!
//! `rival` knows one by its Deployment, `sightings` keeps what has been seen, and `lookout` watches.

mod lookout;
mod rival;
mod sightings;

use std::collections::BTreeMap;

use tokio::sync::watch::Receiver;

pub use self::lookout::Lookout;
pub use self::rival::{Container, Rival, Share, Workload};

/// For each group whose rival runs, that rival and its signs. `None` until all has been listed.
type Running = Option<BTreeMap<String, String>>;

/// Tells a unit whether the rival of its group runs. By default it has none.
#[derive(Clone, Default)]
pub struct Rivalry(Option<(Receiver<Running>, String)>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Unknown,
    Absent,
    Present(String),
}

impl Rivalry {
    pub(crate) fn presence(&self) -> Presence {
        self.0.as_ref().map_or(Presence::Absent, |(running, group)| presence(&running.borrow(), group))
    }

    pub(crate) async fn change_from(&self, seen: &Presence) {
        if let Some((mut running, group)) = self.0.clone()
            && running.wait_for(|running| presence(running, &group) != *seen).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}

fn presence(running: &Running, group: &str) -> Presence {
    let Some(running) = running else { return Presence::Unknown };
    running.get(group).cloned().map_or(Presence::Absent, Presence::Present)
}
