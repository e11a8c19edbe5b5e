//! Whose credentials the checks run with, and which role the controller has.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ServiceAccount;
use keelson_runtime::aws::arn::Arn;
use keelson_runtime::aws::{Aws, AwsError, Operation};
use keelson_runtime::kubernetes::call;
use kube::{Api, ResourceExt};

use super::check::{Area, Check};
use super::endpoints::impatient;
use super::setup::Setup;

const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

pub struct Identity {
    /// The user's ARN. `None` if the AWS settings cannot be used.
    pub caller: Option<Result<String, AwsError>>,
    /// The controller's role and what says so, or why it is not known.
    pub role: Result<(String, &'static str)>,
}

impl Identity {
    pub async fn find(setup: &Setup, given: Option<&str>) -> Self {
        let caller = async { Some(caller(setup, &impatient(setup).ok()?).await) };
        let role = async {
            match given {
                Some(arn) => Ok((arn.to_owned(), "--role-arn")),
                None => role(setup).await,
            }
        };
        let (caller, role) = tokio::join!(caller, role);
        Self { caller, role }
    }

    /// Whether what the user's credentials may not do counts against the controller, for want of anything better.
    pub fn stands_for_the_controller(&self) -> bool {
        let name = |arn: &str| arn.rsplit('/').next().map(str::to_owned);
        let Ok((role, _)) = &self.role else { return true };
        matches!(&self.caller, Some(Ok(caller)) if assumed_role(caller).map(str::to_owned) == name(role))
    }

    pub fn checks(&self) -> Result<Vec<Check>> {
        let mut checks = vec![match self.caller.as_ref().context("the AWS settings cannot be used")? {
            Ok(arn) => Check::passed(Area::Credentials, format!("yours are those of {arn}")),
            Err(error) if error.cause.is_passing() => {
                Check::unchecked(Area::Credentials, "STS does not answer")
            }
            Err(error) => {
                let remedy = "sign in again, or set AWS_PROFILE, until `aws sts get-caller-identity` works";
                Check::failed(Area::Credentials, format!("yours do not work: {error}"), remedy)
            }
        }];
        checks.push(match (&self.role, &self.caller) {
            (Ok((role, _)), Some(Ok(caller))) if account(role) != account(caller) => Check::warning(
                Area::Credentials,
                format!("the controller has {role}, in another account than the one that is checked"),
                format!("run this with credentials for the account {}", account(role)),
            ),
            (Ok((role, source)), _) => {
                Check::passed(Area::Credentials, format!("the controller has {role}, by {source}"))
            }
            (Err(why), _) => Check::unchecked(
                Area::Credentials,
                format!("the controller's role: {why:#}. --role-arn can name it"),
            ),
        });
        Ok(checks)
    }
}

pub fn account(arn: &str) -> &str {
    Arn::parse(arn).map_or("", |arn| arn.account)
}

/// The name of the role, if the ARN is that of a session.
pub fn assumed_role(arn: &str) -> Option<&str> {
    arn.split_once(":assumed-role/")?.1.split('/').next()
}

pub fn role_arn(text: &str) -> Result<String, &'static str> {
    let is_role = Arn::parse(text).is_some_and(|arn| arn.is_role());
    is_role.then(|| text.to_owned()).ok_or("it must be an ARN such as arn:aws:iam::111122223333:role/name")
}

async fn caller(setup: &Setup, aws: &Aws) -> Result<String, AwsError> {
    const OPERATION: Operation = Operation::read("sts", "GetCallerIdentity");
    let mut config = aws_sdk_sts::config::Builder::from(aws.config());
    if let Some(url) = setup.options().aws_identity_endpoint_url.as_ref().filter(|url| !url.is_empty()) {
        config = config.endpoint_url(url);
    }
    let sts = aws_sdk_sts::Client::from_conf(config.build());
    let reply = aws.call(OPERATION, || Box::pin(sts.get_caller_identity().send())).await?;
    reply.arn.ok_or_else(|| AwsError::bad_reply(OPERATION, "it has no ARN"))
}

/// In the order in which the controller looks for credentials.
async fn role(setup: &Setup) -> Result<(String, &'static str)> {
    let client = setup.client()?;
    let (namespace, name) = setup.service_account().context("no Deployment was found")?;
    let pod = setup.deployment().and_then(|it| it.spec.as_ref()?.template.spec.as_ref());
    let variables = pod.iter().flat_map(|pod| &pod.containers).flat_map(|it| it.env.iter().flatten());
    let variable = |name: &str| variables.clone().find(|it| it.name == name);
    if ["AWS_ACCESS_KEY_ID", "AWS_SHARED_CREDENTIALS_FILE"].into_iter().any(|name| variable(name).is_some()) {
        bail!("it has keys of its own");
    }
    let checked = |arn: &str, source| {
        Ok((role_arn(arn).map_err(|why| anyhow::anyhow!("{source} has {arn:?}, but {why}"))?, source))
    };
    if let Some(arn) = variable("AWS_ROLE_ARN").and_then(|it| it.value.as_ref()) {
        return checked(arn, "AWS_ROLE_ARN");
    }
    // EKS's webhook gives a pod that has both only its Pod Identity.
    let associated =
        async { pod_identity(&impatient(setup)?, setup.cluster_name()?, &namespace, name).await }.await;
    let source = match &associated {
        Ok(Some(arn)) => return Ok((arn.clone(), "Pod Identity")),
        Ok(None) => "its service account's annotation",
        Err(why) if why.downcast_ref::<AwsError>().is_some_and(|it| it.cause.is_passing()) => {
            "its service account's annotation, unless it has a Pod Identity: EKS does not answer"
        }
        Err(_) => {
            "its service account's annotation, unless it has a Pod Identity, which could not be looked up"
        }
    };
    let api = Api::<ServiceAccount>::namespaced(client.clone(), &namespace);
    let account =
        call(&format!("read the service account {namespace}/{name}"), api.get_metadata(name)).await?;
    if let Some(arn) = account.annotations().get(ROLE_ANNOTATION) {
        return checked(arn, "its service account's annotation").map(|(arn, _)| (arn, source));
    }
    associated.context("its service account names none")?;
    bail!("its service account has neither an annotation nor a Pod Identity association")
}

async fn pod_identity(aws: &Aws, cluster: &str, namespace: &str, account: &str) -> Result<Option<String>> {
    let eks = aws_sdk_eks::Client::new(aws.config());
    // A service account has one association at most.
    let list = eks
        .list_pod_identity_associations()
        .cluster_name(cluster)
        .namespace(namespace)
        .service_account(account);
    let listed = aws
        .call(Operation::read("eks", "ListPodIdentityAssociations"), || Box::pin(list.clone().send()))
        .await?;
    let Some(id) = listed.associations().first().and_then(|it| it.association_id()) else { return Ok(None) };
    let read = eks.describe_pod_identity_association().cluster_name(cluster).association_id(id);
    let found = aws
        .call(Operation::read("eks", "DescribePodIdentityAssociation"), || Box::pin(read.clone().send()))
        .await?;
    Ok(found.association.and_then(|it| it.target_role_arn.or(it.role_arn)))
}
