//! Whether an instance is this cluster's. A claim's word is not enough, since a backup can be restored into another
//! cluster. Nor is the cluster's name, which another can be given by mistake. So each launch id, which is a tag of its
//! instances, ends in a mark of the cluster.

use keelson_api::karpenter::names::tag;
use keelson_runtime::util::digest;
use serde_json::json;

use crate::aws::Instance;
use crate::fault::Fault;
use crate::shared::Shared;

const MARK_LENGTH: usize = 12;

pub struct Owner {
    name: String,
    mark: Option<String>,
}

impl Owner {
    pub fn of(shared: &Shared) -> Self {
        Self::new(&shared.context.cluster_name, shared.cluster().around.cluster_uid())
    }

    fn new(name: &str, uid: Option<&str>) -> Self {
        let mark = uid.map(|uid| digest(&json!(uid)).chars().take(MARK_LENGTH).collect());
        Self { name: name.to_owned(), mark }
    }

    /// Within the 64 characters of a client token.
    pub fn new_launch_id(&self) -> String {
        let id = uuid::Uuid::new_v4();
        self.mark.as_ref().map_or(id.to_string(), |mark| format!("{id}_{mark}"))
    }

    /// An instance without a mark, such as one of Karpenter's, is judged by the cluster's name alone.
    pub fn refuse_foreign(&self, instance: &Instance) -> Result<(), Fault> {
        let marked = instance.launch_id.as_deref().and_then(|id| Some(id.split_once('_')?.1));
        let why = if !instance.clusters.contains(&self.name) {
            format!("lacks the tags of a node of the cluster {}", self.name)
        } else if marked.zip(self.mark.as_deref()).is_some_and(|(theirs, ours)| theirs != ours) {
            format!(
                "was launched by another cluster that is also named {}. If that is gone, remove the instance's tag {}",
                self.name,
                tag::LAUNCH_ID
            )
        } else {
            return Ok(());
        };
        Err(Fault::new("InstanceNotOwned", format!("the instance {} {why}", instance.id)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn an_instance_needs_the_clusters_name_and_no_other_clusters_mark() {
        let [ours, namesake] = ["uid-1", "uid-2"].map(|uid| Owner::new("prod", Some(uid)));
        let owns = |cluster: &str, launch_id: Option<String>| {
            let instance = Instance { clusters: vec![cluster.to_owned()], launch_id, ..fixture::instance() };
            ours.refuse_foreign(&instance).is_ok()
        };
        assert!(owns("prod", Some(ours.new_launch_id())));
        assert!(owns("prod", None) && owns("prod", Some(uuid::Uuid::new_v4().to_string())));
        assert!(!owns("prod", Some(namesake.new_launch_id())));
        assert!(!owns("staging", None));
    }

    #[test]
    fn the_mark_is_pinned() {
        let id = Owner::new("prod", Some("uid-1")).new_launch_id();
        assert_eq!(&id[36..], "_c41c7c22b293");
    }
}
