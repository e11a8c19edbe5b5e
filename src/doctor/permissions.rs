//! Whether IAM allows what `keelson iam-policy` asks for: by its simulator, or else by real reads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use aws_sdk_iam::types::{ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType};
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use keelson_api::karpenter::EC2NodeClass;
use keelson_runtime::aws::arn::Arn;
use keelson_runtime::aws::{Aws, AwsError, Cause, Operation};
use keelson_runtime::util::name_some;
use kube::api::ApiResource;

use super::check::{Area, Check};
use super::endpoints::{self, Probes, SAMPLE};
use super::identity::{self, Identity};
use super::setup::Setup;
use crate::cluster::Objects;
use crate::iam_policy::{self, Installed, Sample};

const SIMULATE: Operation = Operation::read("iam", "SimulatePrincipalPolicy");
/// IAM throttles early.
const AT_ONCE: usize = 3;
const MOST_PAGES: usize = 100;
const NAMED: usize = 8;
const SCP: &str = "the service control policy";

/// One action on one resource, which the simulator does not allow.
struct Denial {
    action: String,
    resource: String,
    /// What forbids it, if more than the lack of a statement.
    by: Option<&'static str>,
    missing_keys: Vec<String>,
}

pub async fn check(setup: &Setup, identity: &Identity, probes: &Probes) -> Result<Vec<Check>> {
    let aws = setup.aws()?;
    let Some(Ok(caller)) = &identity.caller else { bail!("your credentials could not be confirmed") };
    let why = match simulated(setup, identity, caller, probes).await {
        Ok(checks) => return Ok(checks),
        Err(why) => why,
    };
    let unchecked = if identity.stands_for_the_controller() { "writes" } else { "the controller's role" };
    let mut checks = vec![Check::unchecked(Area::Iam, format!("{unchecked}: {why:#}"))];
    let autoscalers = [&keelson_ec2::instance::KIND, &keelson_ec2::launch_template::KIND];
    let kinds = setup.kinds().chain(autoscalers.into_iter().filter(|_| setup.chosen.has_autoscaler()));
    let kinds: BTreeMap<_, _> =
        kinds.filter(|it| probes.require(it.service).is_ok()).map(|it| (it.name, it)).collect();
    let (mut allowed, mut denied) = (0, BTreeSet::new());
    for outcome in join_all(kinds.into_values().map(|kind| endpoints::read(aws, kind))).await {
        match outcome {
            Err(error) if error.cause == Cause::Denied => denied.extend([error.operation.to_string()]),
            // A malformed sample may be refused before IAM is asked.
            Err(_) => {}
            Ok(()) => allowed += 1,
        }
    }
    if !denied.is_empty() {
        let message = format!("{caller} was denied {}", name_some(&Vec::from_iter(denied), NAMED));
        checks.push(
            Check::failed(Area::Iam, message, remedy(setup)).only_if(identity.stands_for_the_controller()),
        );
    } else if allowed > 0 {
        checks.push(Check::passed(
            Area::Iam,
            format!("your credentials, those of {caller}, could read {allowed} kinds"),
        ));
    }
    Ok(checks)
}

async fn simulated(setup: &Setup, identity: &Identity, caller: &str, probes: &Probes) -> Result<Vec<Check>> {
    probes.require("iam")?;
    // A controller that does not use IAM has had no probe of it.
    let aws = &endpoints::impatient(setup)?;
    let iam = aws_sdk_iam::Client::new(aws.config());
    let (principal, whose) = match (&identity.role, identity::assumed_role(caller)) {
        (Ok((role, _)), _) => (role.clone(), "the controller's role"),
        (_, Some(name)) => (role_named(aws, &iam, caller, name).await, "your own role"),
        (_, None) => (caller.to_owned(), "your own identity"),
    };
    let options = setup.options().autoscaler();
    let names = node_roles(setup).await;
    let installed = Installed {
        region: aws.region(),
        account: identity::account(&principal),
        cluster: setup.cluster_name().ok(),
        node_roles: join_all(names.iter().map(|name| role_named(aws, &iam, &principal, name))).await,
        queue: options.interruption_queue.as_deref().and_then(endpoints::queue),
        zonal_shift: options.enable_zonal_shift,
    };
    let mut samples = iam_policy::samples(&setup.chosen, &installed, SAMPLE)?;
    let is_of = |sample: &Sample, service| sample.actions.iter().all(|action| action.starts_with(service));
    samples.retain(|it| !(options.isolated_vpc && is_of(it, "pricing:")));
    // These are allowed on one cluster alone.
    samples.retain(|it| installed.cluster.is_some() || !(is_of(it, "eks:") || is_of(it, "arc-zonal-shift:")));
    let (first, rest) = samples.split_first().context("no kind is chosen")?;
    // Alone, so that a user who may not simulate is denied once.
    let outcome = simulate(aws, &iam, &principal, first).await;
    // IAM knows no role of another account, and the ARN of the user's own may be a guess.
    if let (Err(error), Ok((role, source))) = (&outcome, &identity.role)
        && error.cause == Cause::NotFound
        && identity::account(role) == identity::account(caller)
    {
        let remedy = format!("create it, or correct the ARN, path included. It is given by {source}");
        return Ok(vec![Check::failed(Area::Iam, format!("{whose} {role} does not exist"), remedy)]);
    }
    let mut denials = outcome?;
    let rest = futures::stream::iter(rest).map(|sample| simulate(aws, &iam, &principal, sample));
    denials.extend(rest.buffered(AT_ONCE).try_concat().await?);
    Ok(verdicts(&format!("{whose} {principal}"), &samples, &denials, &remedy(setup)))
}

fn verdicts(who: &str, samples: &[Sample], denials: &[Denial], remedy: &str) -> Vec<Check> {
    let known: BTreeSet<_> =
        samples.iter().flat_map(|it| it.context.keys()).map(|key| key.to_lowercase()).collect();
    let (mut denied, mut unsure, mut keys) =
        (BTreeMap::<_, BTreeMap<_, _>>::new(), BTreeSet::new(), BTreeSet::new());
    for denial in denials {
        // A real call may have a key that keelson's own policy does not ask about, and then be allowed.
        let unknown: Vec<_> =
            denial.missing_keys.iter().filter(|key| !known.contains(&key.to_lowercase())).collect();
        if unknown.is_empty() {
            denied.entry(denial.by).or_default().entry(&denial.action).or_insert(&denial.resource);
        } else {
            unsure.insert(&denial.action);
            keys.extend(unknown);
        }
    }
    let mut checks = Vec::new();
    for (by, actions) in denied {
        let on = |(action, resource): (&&String, &&String)| match resource.as_str() {
            "*" => (*action).clone(),
            arn => format!("{action} on {arn}"),
        };
        let message =
            format!("{who} is not allowed {}", name_some(&Vec::from_iter(actions.iter().map(on)), NAMED));
        checks.push(match by {
            // Under an SCP with conditions, the simulator can deny what is allowed, and name no missing key.
            Some(SCP) => Check::warning(
                Area::Iam,
                format!("by IAM's simulator, which can misjudge {SCP}, {message}"),
                format!("if real calls are denied too, lift {SCP}"),
            ),
            Some(by) => Check::failed(Area::Iam, message, format!("lift {by}, which forbids it")),
            None => Check::failed(Area::Iam, message, remedy),
        });
    }
    let actions: BTreeSet<_> =
        samples.iter().flat_map(|it| &it.actions).filter(|it| !unsure.contains(it)).collect();
    if checks.is_empty() {
        checks.push(Check::passed(
            Area::Iam,
            format!("{who} is allowed {} actions, by IAM's simulator", actions.len()),
        ));
    }
    if !unsure.is_empty() {
        let [unsure, keys] = [unsure, keys].map(|all| name_some(&Vec::from_iter(all), NAMED));
        checks.push(Check::unchecked(
            Area::Iam,
            format!("{unsure}, which the policies allow only on conditions about {keys}, if at all"),
        ));
    }
    checks
}

fn remedy(setup: &Setup) -> String {
    let cluster = setup.cluster_name().map(|name| format!(" --cluster-name {name}")).unwrap_or_default();
    format!(
        "attach the policy of `keelson iam-policy{}{cluster}`, with --node-role and --interruption-queue if it has those",
        setup.selection.flags()
    )
}

async fn simulate(
    aws: &Aws,
    iam: &aws_sdk_iam::Client,
    principal: &str,
    sample: &Sample,
) -> Result<Vec<Denial>, AwsError> {
    match simulate_actions(aws, iam, principal, sample, &sample.actions).await {
        // It takes together only those actions that are authorized alike.
        Err(error) if error.cause == Cause::Invalid && sample.actions.len() > 1 => {
            let mut denials = Vec::new();
            for action in sample.actions.chunks(1) {
                denials.extend(simulate_actions(aws, iam, principal, sample, action).await?);
            }
            Ok(denials)
        }
        outcome => outcome,
    }
}

async fn simulate_actions(
    aws: &Aws,
    iam: &aws_sdk_iam::Client,
    principal: &str,
    sample: &Sample,
    actions: &[String],
) -> Result<Vec<Denial>, AwsError> {
    let context = sample.context.iter().map(|(key, value)| {
        let form =
            if key == "aws:TagKeys" { ContextKeyTypeEnum::StringList } else { ContextKeyTypeEnum::String };
        ContextEntry::builder().context_key_name(key).context_key_values(value).context_key_type(form).build()
    });
    let request =
        iam.simulate_principal_policy().policy_source_arn(principal).set_action_names(Some(actions.to_vec()));
    let request = request
        .set_resource_arns(Some(sample.resources.clone()))
        .set_context_entries(Some(context.collect()));
    let (mut denials, mut marker) = (Vec::new(), None);
    for _ in 0..MOST_PAGES {
        let reply =
            aws.call(SIMULATE, || Box::pin(request.clone().set_marker(marker.clone()).send())).await?;
        if reply.evaluation_results().is_empty() && marker.is_none() {
            return Err(AwsError::bad_reply(SIMULATE, "it has no results"));
        }
        denials.extend(reply.evaluation_results().iter().filter_map(denial));
        marker = reply.marker.filter(|_| reply.is_truncated);
        if marker.is_none() {
            return Ok(denials);
        }
    }
    Err(AwsError::bad_reply(SIMULATE, &format!("it did not end in {MOST_PAGES} pages")))
}

fn denial(result: &EvaluationResult) -> Option<Denial> {
    use PolicyEvaluationDecisionType::{Allowed, ExplicitDeny};
    let (resource, decision, missing) = match result.resource_specific_results() {
        [] => (
            result.eval_resource_name().unwrap_or("*"),
            result.eval_decision(),
            result.missing_context_values(),
        ),
        each => {
            let denied = each.iter().find(|it| *it.eval_resource_decision() != Allowed)?;
            (denied.eval_resource_name(), denied.eval_resource_decision(), denied.missing_context_values())
        }
    };
    let by = if result.organizations_decision_detail().is_some_and(|it| !it.allowed_by_organizations()) {
        Some(SCP)
    } else if result
        .permissions_boundary_decision_detail()
        .is_some_and(|it| !it.allowed_by_permissions_boundary())
    {
        Some("the permissions boundary")
    } else {
        (*decision == ExplicitDeny).then_some("the Deny statement")
    };
    let (action, resource) = (result.eval_action_name().to_owned(), resource.to_owned());
    (*decision != Allowed).then(|| Denial { action, resource, by, missing_keys: missing.to_vec() })
}

/// A role's ARN has its path, which only IAM knows. `neighbour` is any ARN in its account.
async fn role_named(aws: &Aws, iam: &aws_sdk_iam::Client, neighbour: &str, name: &str) -> String {
    let read = iam.get_role().role_name(name.rsplit('/').next().unwrap_or(name));
    let found = aws.call(Operation::read("iam", "GetRole"), || Box::pin(read.clone().send())).await;
    let partition = Arn::parse(neighbour).map_or("aws", |arn| arn.partition);
    let plain = || {
        format!("arn:{partition}:iam::{}:role/{}", identity::account(neighbour), name.trim_start_matches('/'))
    };
    found.ok().and_then(|it| it.role).map_or_else(plain, |role| role.arn)
}

/// Classes that cannot be listed are another area's to report.
async fn node_roles(setup: &Setup) -> BTreeSet<String> {
    let Some(client) = setup.client().ok().filter(|_| setup.chosen.has_autoscaler()) else {
        return BTreeSet::new();
    };
    let classes =
        Objects::new(client, ApiResource::erase::<EC2NodeClass>(&())).all(None).await.unwrap_or_default();
    classes.iter().filter_map(|class| class.data["spec"]["role"].as_str()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use aws_sdk_iam::types::OrganizationsDecisionDetail;

    use super::*;
    use crate::doctor::check::Status;

    #[test]
    fn a_denial_by_a_service_control_policy_is_a_warning_and_any_other_a_failure() {
        for (is_allowed_by_organizations, status) in [(false, Status::Warning), (true, Status::Failed)] {
            let detail =
                OrganizationsDecisionDetail::builder().allowed_by_organizations(is_allowed_by_organizations);
            let result = EvaluationResult::builder()
                .eval_action_name("ec2:CreateVpc")
                .eval_decision(PolicyEvaluationDecisionType::ImplicitDeny)
                .organizations_decision_detail(detail.build());
            let checks = verdicts("it", &[], &[denial(&result.build().unwrap()).unwrap()], "allow it");
            assert_eq!(Vec::from_iter(checks.iter().map(|it| it.status)), [status]);
            assert!(checks[0].message.contains("ec2:CreateVpc"));
        }
    }
}
