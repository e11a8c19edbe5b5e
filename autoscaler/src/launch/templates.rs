//! The launch templates that exist, and when each was last used. A running instance does not need its
//! template, so one that goes unused is deleted.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use keelson_ec2::launch_template::LaunchTemplateSpec;
use keelson_runtime::aws::AwsError;
use keelson_runtime::util::lock;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use super::Launch;
use crate::aws::Template;
use crate::fault::Fault;
use crate::shared::Shared;

/// How long the first create waits to hear which templates exist.
const LISTING_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Templates {
    /// By name.
    entries: Mutex<HashMap<String, Entry>>,
    first_listing: OnceCell<()>,
    is_listed: AtomicBool,
}

struct Entry {
    /// Launches that need the same template wait here for one create.
    template: Arc<OnceCell<Template>>,
    used: Instant,
}

impl Templates {
    pub async fn ensure(&self, shared: &Shared, launch: &Launch) -> Result<(), Fault> {
        let each = launch.templates.iter().map(|(spec, _)| self.ensure_one(shared, spec, &launch.class.name));
        // None is cut short by another's failure, so that each one made is on record.
        Ok(join_all(each).await.into_iter().collect::<Result<(), _>>()?)
    }

    pub async fn ensure_one(
        &self,
        shared: &Shared,
        spec: &LaunchTemplateSpec,
        class: &str,
    ) -> Result<(), AwsError> {
        // Without the list, EC2's refusal of a second template of one name still prevents twins.
        self.first_listing
            .get_or_init(|| async { drop(timeout(LISTING_PATIENCE, self.adopt(shared)).await) })
            .await;
        let name = spec.name.clone().unwrap_or_default();
        let cell = self.cell(&name);
        self.keep(&name);
        if !cell.initialized() {
            let create = async || {
                Ok::<_, AwsError>(Template {
                    id: shared.cloud.create_template(spec).await?,
                    name,
                    class: class.to_owned(),
                })
            };
            cell.get_or_try_init(create).await?;
            shared.wake.mirrors.notify_one();
        }
        Ok(())
    }

    /// Counts as a use.
    pub fn keep(&self, name: &str) {
        lock(&self.entries).get_mut(name).into_iter().for_each(|entry| entry.used = Instant::now());
    }

    /// For when EC2 says that one of them is missing.
    pub fn doubt(&self, launch: &Launch) {
        launch.templates.iter().filter_map(|(spec, _)| spec.name.as_ref()).for_each(|name| self.forget(name));
    }

    pub fn forget(&self, name: &str) {
        lock(&self.entries).remove(name);
    }

    /// Until then, [`Self::all`] lacks those of earlier runs.
    pub fn is_listed(&self) -> bool {
        self.is_listed.load(Ordering::Acquire)
    }

    pub fn all(&self) -> Vec<Template> {
        lock(&self.entries).values().filter_map(|entry| entry.template.get().cloned()).collect()
    }

    /// Takes on the templates that an earlier run, a lost reply or Karpenter left behind.
    pub async fn adopt(&self, shared: &Shared) -> Result<(), Fault> {
        let listed = shared.cloud.templates_of_cluster(&shared.context.cluster_name).await?;
        listed.into_iter().for_each(|template| self.record(template));
        self.is_listed.store(true, Ordering::Release);
        Ok(())
    }

    pub async fn delete_unused(&self, shared: &Shared) -> Result<(), Fault> {
        let lifetime = shared.options.unused_template_lifetime;
        lock(&self.entries)
            .retain(|_, entry| entry.template.initialized() || entry.used.elapsed() < lifetime);
        self.delete_where(shared, |template| self.is_unused(&template.name, lifetime)).await
    }

    pub async fn delete_where(
        &self,
        shared: &Shared,
        doomed: impl Fn(&Template) -> bool,
    ) -> Result<(), Fault> {
        let delete = |template: Template| async move {
            shared.cloud.delete_template(&template.id).await?;
            self.forget(&template.name);
            shared.wake.mirrors.notify_one();
            Ok::<_, Fault>(())
        };
        let mut doomed: Vec<_> = self.all().into_iter().filter(doomed).collect();
        // The same one is then named each time that several cannot be deleted.
        doomed.sort_by(|a, b| a.id.cmp(&b.id));
        join_all(doomed.into_iter().map(delete)).await.into_iter().collect()
    }

    fn cell(&self, name: &str) -> Arc<OnceCell<Template>> {
        let new = || Entry { template: Arc::default(), used: Instant::now() };
        lock(&self.entries).entry(name.to_owned()).or_insert_with(new).template.clone()
    }

    fn record(&self, template: Template) {
        // It fails only if the template is on record, or about to be.
        let _ = self.cell(&template.name).set(template);
    }

    fn is_unused(&self, name: &str, lifetime: Duration) -> bool {
        lock(&self.entries).get(name).is_some_and(|entry| entry.used.elapsed() >= lifetime)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_template_is_unused_ten_minutes_after_its_last_use_however_often_it_is_listed() {
        let (templates, lifetime) =
            (Templates::default(), crate::fixture::options().unused_template_lifetime);
        let list = || {
            ["kept", "left"].map(|name| {
                templates.record(Template { id: name.into(), name: name.into(), class: "a".into() })
            })
        };
        // A create whose reply was lost leaves an entry with no template.
        templates.cell("left");
        list();
        tokio::time::sleep(Duration::from_secs(300)).await;
        templates.keep("kept");
        list();
        assert_eq!((templates.all().len(), templates.is_unused("left", lifetime)), (2, false));
        tokio::time::sleep(Duration::from_secs(300)).await;
        assert_eq!(["kept", "left"].map(|name| templates.is_unused(name, lifetime)), [false, true]);
    }
}
