//! What the supervisor runs, and what that may tell it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use keelson_api::schema::Outline;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{RESTART_DELAY, announce};
use crate::Context;
use crate::directory::{KindName, UnitState};
use crate::rivals::Rivalry;

pub type UnitError = Box<dyn std::error::Error + Send + Sync>;
type Run = dyn Fn(Started) -> BoxFuture<'static, Result<(), UnitError>> + Send + Sync;
type MakeWay = dyn Fn() -> BoxFuture<'static, Result<(), UnitError>> + Send + Sync;

/// Work that needs certain CRDs: one kind's reconciler, or the autoscaler.
pub struct Unit {
    pub(super) name: String,
    pub(super) crds: Vec<String>,
    pub(super) targets: Vec<KindName>,
    /// By CRD.
    pub(super) vital: BTreeMap<String, Vec<String>>,
    pub(super) rivalry: Rivalry,
    make_way: Option<Box<MakeWay>>,
    pub(super) run: Box<Run>,
}

impl Unit {
    /// `run` calls [`Started::running`] once it has listed its objects, and returns when
    /// [`Started::stop`] is cancelled. After an error or a panic it is run again in a few seconds.
    /// When leadership is lost it is dropped instead, so tasks that it spawns must end when it is.
    pub fn new<F>(name: &str, crds: Vec<String>, run: impl Fn(Started) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), UnitError>> + Send + 'static,
    {
        Self {
            name: name.to_owned(),
            crds,
            targets: Vec::new(),
            vital: BTreeMap::new(),
            rivalry: Rivalry::default(),
            make_way: None,
            run: Box::new(move |started| run(started).boxed()),
        }
    }

    /// Names the kinds that its objects can refer to. None of those is deleted until it has listed them.
    pub fn referring_to(self, targets: impl IntoIterator<Item = KindName>) -> Self {
        Self { targets: targets.into_iter().collect(), ..self }
    }

    pub fn yielding_to(self, rivalry: Rivalry) -> Self {
        Self { rivalry, ..self }
    }

    /// `undo` runs each time it stands down, also if it has not run in this process, until it succeeds. It may be
    /// dropped at any point.
    pub fn making_way_by<F>(self, undo: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), UnitError>> + Send + 'static,
    {
        Self { make_way: Some(Box::new(move || undo().boxed())), ..self }
    }

    pub(super) async fn make_way(&self) {
        let (Some(undo), mut failures) = (&self.make_way, 0) else { return };
        while let Err(error) = undo().await {
            tracing::warn!(unit = self.name, "cannot make way for the rival: {error}");
            failures = (failures + 1).min(12);
            sleep(RESTART_DELAY * failures).await;
        }
    }

    /// Names the status fields whose absence it would take for a fact, such as "nothing was created yet".
    /// It does not run while its CRD lacks one.
    pub fn relying_on(mut self, crd: &str, status_fields: &[&str]) -> Self {
        self.vital
            .insert(crd.to_owned(), status_fields.iter().map(|name| format!("status.{name}")).collect());
        self
    }
}

/// A unit's link to the supervisor, for one run.
#[derive(Clone)]
pub struct Started {
    /// Asks the unit to finish the work in hand and return.
    pub stop: CancellationToken,
    pub(super) name: String,
    pub(super) context: Context,
    pub(super) outlines: BTreeMap<String, Arc<Outline>>,
    pub(super) missing: BTreeMap<String, Vec<String>>,
}

impl Started {
    /// The fields that one of its CRDs has in this cluster.
    pub fn outline(&self, crd: &str) -> Arc<Outline> {
        self.outlines.get(crd).cloned().unwrap_or_default()
    }

    /// The paths that this build knows and one of its CRDs lacks, which the API server therefore prunes.
    pub fn missing_fields(&self, crd: &str) -> &[String] {
        self.missing.get(crd).map_or(&[], Vec::as_slice)
    }

    /// Says that the unit has listed its objects and declared their references.
    pub fn running(&self) {
        announce(&self.context, &self.name, UnitState::Running);
    }
}
