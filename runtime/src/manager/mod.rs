//! Reads and writes the resources of one kind. It knows nothing of Kubernetes, so the autoscaler uses
//! it too.

mod batch;
mod lookup;
mod recording;
mod resource;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

pub use self::batch::VALUES_PER_CALL;
use self::batch::{Batcher, Query, filtered, pages};
pub(crate) use self::recording::Recording;
pub use self::resource::{Phase, Resource};
use crate::aws::{AwsError, Cause, Effect, Failure, Operation, Service};
use crate::kind::Kind;
use crate::plan::{Call, Inputs, is_stand_in};
use crate::{path, secret};

/// For a kind that is read singly. The others wait here, where no deadline runs, and not for a rate limit.
const READS_AT_ONCE: usize = 8;
/// Routine turns for a kind that needs calls for each resource. More would only wait for its rate limit.
const SLOW_AT_ONCE: usize = 50;
const TURN_PATIENCE: Duration = Duration::from_secs(10);

/// Clones share their batches.
#[derive(Clone)]
pub struct Manager {
    kind: &'static Kind,
    sender: Sender,
    batcher: Batcher,
    routine: Arc<Semaphore>,
    /// Takes the writes in place of AWS.
    recording: Option<Recording>,
}

#[derive(Clone)]
struct Sender {
    kind: &'static Kind,
    service: Arc<dyn Service>,
    readers: Arc<Semaphore>,
}

impl Sender {
    async fn send(&self, operation: Operation, input: &Value) -> Result<Value, AwsError> {
        let takes_turns = operation.effect == Effect::Read && self.kind.is_read_singly();
        let _turn = if takes_turns { self.readers.acquire().await.ok() } else { None };
        let attempt = || async {
            let reply = self.service.send(operation.name, input.clone()).await?;
            let failure = self.kind.failures.and_then(|at| path::all(&reply, at).first().copied());
            let Some(failure) = failure else { return Ok(reply) };
            let part = |name: &str| failure[name].as_str().unwrap_or_default();
            Err(Failure::answered(400, part("code"), part("message")))
        };
        self.service.aws().call(operation, attempt).await.map_err(|mut error| {
            error.message = secret::without_user_data(&error.message, input);
            error
        })
    }

    fn read(&self, name: &'static str) -> Operation {
        Operation::read(self.kind.service, name)
    }
}

impl Manager {
    pub fn new(kind: &'static Kind, service: Arc<dyn Service>) -> Self {
        let sender = Sender { kind, service, readers: Arc::new(Semaphore::new(READS_AT_ONCE)) };
        let routine =
            Arc::new(Semaphore::new(if kind.is_read_in_batches() { VALUES_PER_CALL } else { SLOW_AT_ONCE }));
        Self { kind, batcher: Batcher::new(sender.clone()), routine, sender, recording: None }
    }

    /// One that reads from AWS, writes to `recording`, and lists what it has created or deleted there.
    pub(crate) fn recorded_on(&self, recording: Recording) -> Self {
        Self { recording: Some(recording), ..self.clone() }
    }

    pub fn kind(&self) -> &'static Kind {
        self.kind
    }

    /// For work that can wait. A kind that needs calls for each resource is slow, so it takes none of the turns
    /// that kinds share. One that hangs holds up the others only briefly.
    pub(crate) async fn routine_turn(&self) -> [Option<SemaphorePermit<'_>>; 2] {
        let own = self.routine.acquire().await.ok();
        if !self.kind.is_read_in_batches() {
            return [own, None];
        }
        let shared = timeout(TURN_PATIENCE, self.sender.service.aws().routine().acquire()).await;
        [own, shared.ok().and_then(Result::ok)]
    }

    /// Creates a resource with the spec's tags, and returns its ID. Only the fields of the create call
    /// are sent. The token is used if that call takes one.
    pub async fn create(&self, spec: &impl Serialize, token: &str) -> Result<String, AwsError> {
        let operation = Operation::once(self.kind.service, self.kind.create.operation);
        let spec =
            serde_json::to_value(spec).map_err(|why| AwsError::bad_request(operation, &why.to_string()))?;
        let reply = self.send(&Inputs { token, ..Inputs::new("", &spec) }.call(&self.kind.create)).await?;
        if let Some(recording) = &self.recording {
            let aws = self.sender.service.aws();
            let account = aws.account().await?;
            let name = self.kind.naming.as_ref().and_then(|it| it.id_for(&spec, account, aws.region()));
            return Ok(recording.create(self.kind, name, spec));
        }
        let id = path::text(&reply, self.kind.created_id)
            .ok_or_else(|| AwsError::bad_reply(operation, "it has no ID"))?;
        Ok(id.to_owned())
    }

    /// Reads one resource, in a batch with others that are asked for at the same time. EC2 may not
    /// list a resource for a while after its creation, and lists some for a while after their end.
    pub async fn get(&self, id: &str) -> Result<Option<Resource>, AwsError> {
        if let Some(newborn) = self.recording.as_ref().and_then(|it| it.newborn(id)) {
            return Ok(Some(newborn));
        }
        let items = self.batcher.fetch(Query::by_id(&self.kind.read, self.kind.not_found), id).await?;
        let Some(mut resource) = self.resources(items).pop() else { return Ok(None) };
        // Tags say whose it is, so nothing can be decided without them.
        self.add_lookups(&mut resource, self.kind.tags_lookup().into_iter().collect()).await?;
        Ok(Some(resource))
    }

    /// The resources with a tag, sorted by ID. Batched like [`Self::get`].
    pub async fn tagged(&self, key: &'static str, value: &str) -> Result<Vec<Resource>, AwsError> {
        Ok(self.resources(self.batcher.fetch(Query::by_tag(self.kind, key), value).await?))
    }

    /// Every resource that passes all the filters, sorted by ID: the complete list, or an error.
    pub async fn list(&self, filters: &[(&str, &[&str])]) -> Result<Vec<Resource>, AwsError> {
        if self.recording.is_some() && filters.iter().flat_map(|it| it.1).any(|value| is_stand_in(value)) {
            return Ok(Vec::new());
        }
        let input = filtered(&self.kind.read, filters);
        Ok(self.resources(pages(&self.sender, &self.kind.read, input).await?))
    }

    /// Asks for a resource's deletion. Returns false if AWS knows no such resource.
    pub async fn delete(&self, id: &str) -> Result<bool, AwsError> {
        self.send_delete(Inputs::new(id, &Value::Null)).await
    }

    /// Like [`Self::delete`], and right also for kinds whose delete call needs more than the ID.
    pub async fn delete_observed(&self, resource: &Resource) -> Result<bool, AwsError> {
        self.delete_as_annotated(resource, &Value::Null).await
    }

    /// Like [`Self::delete_observed`], with the options that an object's annotations turn on.
    pub async fn delete_as_annotated(
        &self,
        resource: &Resource,
        annotations: &Value,
    ) -> Result<bool, AwsError> {
        let inputs = Inputs { annotations, ..Inputs::about(resource, &Value::Null) };
        for request in self.kind.before_delete.iter().filter(|request| request.has_subject(&resource.data)) {
            match self.send(&inputs.call(request)).await {
                Err(error) if error.cause != Cause::NotFound => return Err(error),
                _ => {}
            }
        }
        self.send_delete(inputs).await
    }

    async fn send_delete(&self, inputs: Inputs<'_>) -> Result<bool, AwsError> {
        self.recording.iter().for_each(|recording| recording.delete(inputs.id));
        match self.send(&inputs.call(&self.kind.delete)).await {
            Ok(_) => Ok(true),
            Err(error) if self.kind.not_found.contains(&error.code.as_str()) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub async fn send(&self, call: &Call) -> Result<Value, AwsError> {
        if let Some(recording) = &self.recording {
            recording.add(call);
            return Ok(Value::Null);
        }
        let operation = if call.has_token() { Operation::idempotent } else { Operation::once };
        self.sender.send(operation(self.kind.service, call.operation), &call.input).await
    }

    fn resources(&self, items: Vec<Value>) -> Vec<Resource> {
        let mut resources: Vec<_> =
            items.into_iter().filter_map(|item| Resource::new(self.kind, item)).collect();
        resources.retain(|resource| self.recording.as_ref().is_none_or(|it| !it.has_deleted(&resource.id)));
        resources.sort_by(|left, right| left.id.cmp(&right.id));
        resources.dedup_by(|left, right| left.id == right.id);
        resources
    }
}
