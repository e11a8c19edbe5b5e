//! IAM instance profiles.

use aws_sdk_iam::types::{InstanceProfile, Tag};
use keelson_runtime::aws::{AwsError, Operation};

use super::Cloud;
use super::managed::ALIVE;
use crate::node_class::Tags;

const NO_SUCH_ENTITY: &str = "NoSuchEntity";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub name: String,
    pub arn: String,
    pub path: String,
    /// A profile holds at most one.
    pub role: Option<String>,
    /// A list leaves them out.
    pub tags: Tags,
}

impl From<InstanceProfile> for Profile {
    fn from(profile: InstanceProfile) -> Self {
        let role = profile.roles.into_iter().next().map(|role| role.role_name);
        let tags = profile.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect();
        Self { name: profile.instance_profile_name, arn: profile.arn, path: profile.path, role, tags }
    }
}

impl Cloud {
    pub async fn profile(&self, name: &str) -> Result<Option<Profile>, AwsError> {
        let send = || self.iam.get_instance_profile().instance_profile_name(name).send();
        let reply =
            allow(NO_SUCH_ENTITY, self.call(Operation::read("iam", "GetInstanceProfile"), send).await)?;
        Ok(reply.and_then(|reply| reply.instance_profile).map(Profile::from))
    }

    /// For previews, which cannot find that out by adding the role to a profile.
    pub async fn has_role(&self, name: &str) -> Result<bool, AwsError> {
        let send = || self.iam.get_role().role_name(name).send();
        Ok(allow(NO_SUCH_ENTITY, self.call(Operation::read("iam", "GetRole"), send).await)?.is_some())
    }

    pub async fn profiles_under(&self, path: &str) -> Result<Vec<Profile>, AwsError> {
        let send = |marker| self.iam.list_instance_profiles().path_prefix(path).set_marker(marker).send();
        self.pages(Operation::read("iam", "ListInstanceProfiles"), send, |reply| {
            // What this returns may be deleted, so the path is checked here too.
            let profiles =
                reply.instance_profiles.into_iter().filter(|profile| profile.path.starts_with(path));
            (profiles.map(Profile::from).collect(), reply.marker)
        })
        .await
    }

    /// Whether any instance in the region has the profile, whoever launched it.
    pub async fn is_profile_in_use(&self, profile: &Profile) -> Result<bool, AwsError> {
        let filters: [(_, &[_]); 2] =
            [("iam-instance-profile.arn", &[&*profile.arn]), ("instance-state-name", &ALIVE)];
        Ok(!self.instances.list(&filters).await?.is_empty())
    }

    /// A profile of that name that exists already is no error.
    pub async fn create_profile(&self, name: &str, path: &str, tags: &Tags) -> Result<(), AwsError> {
        let operation = Operation::idempotent("iam", "CreateInstanceProfile");
        let tags = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
        let tags = tags
            .collect::<Result<_, _>>()
            .map_err(|error| AwsError::bad_request(operation, &error.to_string()))?;
        let request =
            self.iam.create_instance_profile().instance_profile_name(name).path(path).set_tags(Some(tags));
        allow("EntityAlreadyExists", self.call(operation, || request.clone().send()).await).map(drop)
    }

    pub async fn add_role(&self, profile: &str, role: &str) -> Result<(), AwsError> {
        let send =
            || self.iam.add_role_to_instance_profile().instance_profile_name(profile).role_name(role).send();
        self.call(Operation::once("iam", "AddRoleToInstanceProfile"), send).await.map(drop)
    }

    pub async fn delete_profile(&self, profile: &Profile) -> Result<(), AwsError> {
        if let Some(role) = &profile.role {
            let request = self.iam.remove_role_from_instance_profile().instance_profile_name(&profile.name);
            let operation = Operation::idempotent("iam", "RemoveRoleFromInstanceProfile");
            allow(NO_SUCH_ENTITY, self.call(operation, || request.clone().role_name(role).send()).await)?;
        }
        let send = || self.iam.delete_instance_profile().instance_profile_name(&profile.name).send();
        allow(NO_SUCH_ENTITY, self.call(Operation::idempotent("iam", "DeleteInstanceProfile"), send).await)
            .map(drop)
    }
}

fn allow<T>(code: &str, outcome: Result<T, AwsError>) -> Result<Option<T>, AwsError> {
    match outcome {
        Err(error) if error.code == code => Ok(None),
        other => other.map(Some),
    }
}
