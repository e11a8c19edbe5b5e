//! The CapacityBuffer controller. A buffer becomes pods that exist only in plans. They get nodes like any
//! others and keep them from being removed, while kube-scheduler sees free room and gives it to real
//! pods at once.

mod source;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use keelson_api::condition::{self, Condition, Status};
use keelson_api::karpenter::CapacityBuffer;
use keelson_api::karpenter::names::condition as types;
use keelson_planner::{BufferSize, MOST_BUFFER_PODS, Resources};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use self::source::Source;
use crate::cluster::Pod;
use crate::fault::{Fault, holds};
use crate::shared::Shared;
use crate::workers::Worker;

/// Workloads are read, not watched: a cluster has many, and buffers name few.
const REFRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(5);

/// What plans keep room for.
pub struct Buffered {
    pub pods: Arc<[Arc<Pod>]>,
    /// `None` until these pods have been planned.
    pub room: Option<Room>,
}

/// What the last plan found.
#[derive(Clone, Default, PartialEq)]
pub struct Room {
    /// How many of the pods fit nodes that have started.
    pub ready: usize,
    /// Why some have no node coming.
    pub trouble: Option<String>,
}

#[derive(Default)]
pub struct BufferWorker {
    last: Option<Reading>,
}

struct Reading {
    generation: Option<i64>,
    due: Instant,
    /// The generation of the template or workload.
    outcome: Result<Option<i64>, Fault>,
}

impl Worker for BufferWorker {
    const KIND: &str = "CapacityBuffer";

    fn uid(shared: &Shared, key: &str) -> Option<String> {
        shared.cluster().buffers.uid(key).map(str::to_owned)
    }

    async fn pass(&mut self, shared: &Shared, key: &str) -> Result<Duration, Fault> {
        let Some(buffer) = shared.cluster().buffers.get(key).cloned() else { return Ok(Duration::MAX) };
        let is_fresh =
            |last: &Reading| last.generation == buffer.metadata.generation && Instant::now() < last.due;
        let reading = match self.last.take().filter(is_fresh) {
            Some(last) => last,
            None => read(shared, key, &buffer).await?,
        };
        let Reading { due, outcome, .. } = &*self.last.insert(reading);
        let planned =
            shared.cluster().buffered.get(key).map(|buffered| (buffered.pods.len(), buffered.room.clone()));
        let Some((count, room)) = planned else { return Ok(RETRY) };
        let ready = match outcome {
            Ok(_) => holds(types::READY_FOR_PROVISIONING),
            Err(fault) => {
                shared.warn(&buffer.object_ref(&()), &fault.reason, &fault.message);
                fault.condition(types::READY_FOR_PROVISIONING, Status::False)
            }
        };
        let update = |buffer: &mut CapacityBuffer| {
            let status = buffer.status.get_or_insert_default();
            status.replicas = count.try_into().ok();
            status.pod_template_ref = buffer.spec.pod_template_ref.clone().filter(|_| outcome.is_ok());
            status.pod_template_generation = outcome.clone().ok().flatten();
            status.provisioning_strategy.clone_from(&buffer.spec.provisioning_strategy);
            for new in [ready].into_iter().chain(provisioning(outcome.is_ok(), count, room)) {
                condition::set(&mut status.conditions, new, buffer.metadata.generation, Timestamp::now());
            }
        };
        shared.edit(&buffer, update).await?;
        Ok(due.saturating_duration_since(Instant::now()))
    }
}

/// Hands the buffer's pods to the provisioner. Through an outage, the last ones stay.
async fn read(shared: &Shared, key: &str, buffer: &CapacityBuffer) -> Result<Reading, Fault> {
    let source = match shared.options.features.capacity_buffer {
        true => {
            source::read(&shared.context.kube, &buffer.namespace().unwrap_or_default(), &buffer.spec).await
        }
        false => Err(Fault::gate_is_off("CapacityBuffer")),
    };
    let (pods, outcome) =
        match source.and_then(|source| Ok((source.generation, pods(shared, buffer, source)?))) {
            Ok((generation, pods)) => (pods, Ok(generation)),
            Err(fault) if fault.passing => return Err(fault),
            Err(fault) => (Arc::default(), Err(fault)),
        };
    let mut cluster = shared.cluster();
    let is_current = cluster.buffers.uid(key) == buffer.metadata.uid.as_deref();
    if is_current && cluster.buffered.get(key).is_none_or(|known| known.pods != pods) {
        cluster.buffered.insert(key.to_owned(), Buffered { pods, room: None });
        shared.wake.provision.notify_one();
    }
    let due = Instant::now() + if outcome.is_ok() { REFRESH } else { RETRY };
    Ok(Reading { generation: buffer.metadata.generation, due, outcome })
}

fn pods(shared: &Shared, buffer: &CapacityBuffer, mut source: Source) -> Result<Arc<[Arc<Pod>]>, Fault> {
    let (namespace, uid) = (buffer.namespace().unwrap_or_default(), buffer.uid().unwrap_or_default());
    let count = |number: Option<i32>| number.map(|number| number.try_into().unwrap_or_default());
    let size = BufferSize {
        replicas: count(buffer.spec.replicas),
        percentage: count(buffer.spec.percentage),
        workload_replicas: source.replicas,
        limits: Resources::from_k8s(&buffer.spec.limits)
            .map_err(|why| Fault::new("InvalidSpec", why.to_string()).at("spec.limits"))?,
    };
    shared.cluster().around.admit(&namespace, &mut source.template);
    let own = format!("{namespace}/{}", buffer.name_any());
    let others: usize =
        shared.cluster().buffered.iter().filter(|(key, _)| **key != own).map(|(_, it)| it.pods.len()).sum();
    if size.pods_of(&source.template) + others as u64 > MOST_BUFFER_PODS {
        return Err(Fault::new(
            "InvalidSpec",
            format!("all buffers together can have {MOST_BUFFER_PODS} pods"),
        ));
    }
    let planned = keelson_planner::buffer_pods(&namespace, &buffer.name_any(), &source.template, &size);
    Ok(planned.into_iter().map(|pod| Arc::new(Pod::of_buffer(pod, &uid))).collect())
}

/// `None` while no plan has seen the pods.
fn provisioning(is_read: bool, count: usize, room: Option<Room>) -> Option<Condition> {
    let says =
        |status, reason, message: String| Some(Condition::new(types::PROVISIONING, status, reason, message));
    if count == 0 {
        return says(
            Status::False,
            if is_read { "BufferEmpty" } else { "NotReadyForProvisioning" },
            String::new(),
        );
    }
    let Room { ready, trouble } = room?;
    let share = format!("there is room for {ready} of {count} pods");
    match trouble {
        _ if ready == count => says(Status::True, "FitsExistingCapacity", share),
        Some(why) => says(Status::False, "NoCapacity", format!("{share}; no node for the next: {why}")),
        None => says(Status::False, "RequiresNewCapacity", format!("{share}; nodes are on their way")),
    }
}
