//! Takes a private cache to where the controllers would bring it, short of acting.

use std::collections::HashMap;

use futures::future::join_all;
use kube::ResourceExt;

use crate::buffer::BufferWorker;
use crate::fault::Fault;
use crate::node_class::ClassWorker;
use crate::shared::Shared;
use crate::workers::Worker;

/// The passing fault of each class that has a lookup without a fresh answer, by its name.
pub type Outages = HashMap<String, Fault>;

/// What they remember between passes, by name and UID.
#[derive(Default)]
pub struct Workers {
    classes: HashMap<(String, Option<String>), ClassWorker>,
    buffers: HashMap<(String, Option<String>), BufferWorker>,
}

impl Workers {
    /// The pass over a class that is being deleted would clean up after it, so it has none.
    pub async fn look_up_classes(&mut self, shared: &Shared, is_wanted: impl Fn(&str) -> bool) -> Outages {
        let classes: Vec<_> = (shared.cluster().classes.keyed())
            .filter(|(name, class)| is_wanted(name) && class.metadata.deletion_timestamp.is_none())
            .map(|(name, class)| (name.to_owned(), class.uid()))
            .collect();
        pass(shared, &mut self.classes, classes).await;
        self.classes.iter().filter_map(|((name, _), it)| Some((name.clone(), it.outage()?.clone()))).collect()
    }

    pub async fn read_buffers(&mut self, shared: &Shared) {
        let buffers = shared.cluster().buffers.keyed().map(|(key, it)| (key.to_owned(), it.uid())).collect();
        pass(shared, &mut self.buffers, buffers).await;
    }
}

async fn pass<W: Worker>(
    shared: &Shared,
    workers: &mut HashMap<(String, Option<String>), W>,
    objects: Vec<(String, Option<String>)>,
) {
    let mut earlier = std::mem::take(workers);
    workers.extend(objects.into_iter().map(|object| {
        let worker = earlier.remove(&object).unwrap_or_default();
        (object, worker)
    }));
    let passes: Vec<_> =
        workers.iter_mut().map(|((name, _), worker)| Box::pin(worker.pass(shared, name))).collect();
    // What a pass finds is in the cache. It fails only in an outage, which leaves its object unknown.
    join_all(passes).await;
}
