//! Which account, region and endpoint an object's resource is in. In the wrong place it would seem to be
//! missing and be made again, so every doubt is a refusal, and nothing falls back to the controller's own.

use keelson_api::role_selector::{ACCOUNT_MAP, Candidate, Labels, TEAM_MAP};
use kube::ResourceExt;

use super::surroundings::{Content, Namespace, Unknown};
use super::{Place, Policy};
use crate::aws::RoleArn;
use crate::kind::Kind;
use crate::problem::{Problem, Reason};
use crate::reconcile::annotation::{
    NAMESPACE_ACCOUNT, NAMESPACE_ENDPOINT, NAMESPACE_REGION, NAMESPACE_TEAM, REGION,
};
use crate::util::shorten;

pub struct Question<'a> {
    pub kind: &'static Kind,
    pub labels: &'a Labels,
    pub namespace: &'a Namespace,
    /// It gets only a role that is meant for its namespace, and never the controller's own.
    pub is_tenant: bool,
    /// The object's own annotation.
    pub region: Option<&'a str>,
    /// Where the resource is, or may be after a create.
    pub settled_region: Option<&'a str>,
    pub settled_account: Option<&'a str>,
    /// Only status may pick a role by its account, since users write everything else.
    pub account_in_status: Option<&'a str>,
    pub home_region: &'a str,
    pub home_account: &'a str,
}

#[derive(Debug, PartialEq)]
pub struct Choice {
    pub place: Place,
    /// The message of `ACK.IAMRoleSelected`.
    pub selected: Option<String>,
}

pub fn is_region(text: &str) -> bool {
    (1..=40).contains(&text.len()) && text.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-'))
}

/// A region becomes part of a host name, and `ec2.s3.amazonaws.com` is somebody's bucket.
pub fn is_aws_region(text: &str) -> bool {
    let is_word = |part: &&str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_lowercase());
    let parts: Vec<_> = text.split('-').collect();
    let [area, words @ .., number] = &parts[..] else { return false };
    is_region(text)
        && area.len() <= 4
        && !words.is_empty()
        && words.iter().chain([area]).all(is_word)
        && number.parse::<u8>().is_ok()
}

pub fn check_endpoint(url: &str, allow_unsafe: bool) -> Result<(), &'static str> {
    match url.split_once("://") {
        Some((_, host)) if host.is_empty() || host.contains(char::is_whitespace) => Err("has no valid host"),
        Some(("https", _)) => Ok(()),
        Some(("http", _)) if allow_unsafe => Ok(()),
        Some(("http", _)) => Err("is not https, which needs --allow-unsafe-aws-endpoint-urls"),
        _ => Err("is not an http or https URL"),
    }
}

impl Question<'_> {
    pub(super) fn answer(&self, policy: Policy, known: &Content) -> Result<Choice, Unknown> {
        let (role, selected) = match self.selected_role(policy, known)? {
            Some((role, message)) => (Some(role), Some(message)),
            None => (self.mapped_role(policy, known)?, None),
        };
        if self.is_tenant && role.is_none() {
            return Err(no_role(
                "--strict-tenancy is on, so its namespace needs a role of its own, or to be among \
                 --trusted-namespaces"
                    .to_owned(),
            ));
        }
        let account = role.as_ref().map_or(self.home_account, |role| &role.account.id);
        if let Some(settled) = self.settled_account.filter(|settled| *settled != account) {
            let chosen =
                role.as_ref().map_or_else(|| "the controller's own role".to_owned(), RoleArn::to_string);
            return Err(no_role(format!(
                "its resource is in account {settled}, but {chosen} in account {account} would act for it"
            )));
        }
        let endpoint = self.of_namespace(NAMESPACE_ENDPOINT);
        if let Some(url) = endpoint {
            if self.is_tenant {
                return Err(
                    invalid(NAMESPACE_ENDPOINT, url, "is not used, because --strict-tenancy is on").into()
                );
            }
            check_endpoint(url, policy.unsafe_endpoints)
                .map_err(|why| invalid(NAMESPACE_ENDPOINT, url, why))?;
        }
        let place = Place { region: self.chosen_region()?, endpoint: endpoint.map(str::to_owned), role };
        Ok(Choice { place, selected })
    }

    fn of_namespace(&self, name: &str) -> Option<&str> {
        self.namespace.annotations.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn chosen_region(&self) -> Result<String, Problem> {
        // Any region leads to the same resources, and one client keeps one rate limit for the account.
        if self.kind.global {
            return Ok(self.home_region.to_owned());
        }
        let sources = [
            ("status.ackResourceMetadata.region", self.settled_region),
            (REGION, self.region),
            (NAMESPACE_REGION, self.of_namespace(NAMESPACE_REGION)),
        ];
        match sources.into_iter().find_map(|(place, region)| Some((place, region?))) {
            Some((place, region)) if region != self.home_region && !is_aws_region(region) => {
                Err(invalid(place, region, "is not a region such as us-east-1"))
            }
            named => Ok(named.map_or(self.home_region, |(_, region)| region).to_owned()),
        }
    }

    fn selected_role(&self, policy: Policy, known: &Content) -> Result<Option<(RoleArn, String)>, Unknown> {
        if !policy.selectors {
            return Ok(None);
        }
        let candidate = Candidate {
            r#type: [self.kind.name.group, self.kind.version, self.kind.name.kind],
            labels: self.labels,
            namespace: &self.namespace.name,
            namespace_labels: &self.namespace.labels,
        };
        let mut matching: Vec<_> =
            known.selectors.all()?.values().filter(|it| it.spec.matches(candidate)).collect();
        matching.retain(|selector| !(self.is_tenant && selector.spec.goes_by_labels_alone()));
        let [selector] = matching[..] else {
            let names: Vec<_> = matching.iter().map(|selector| selector.name_any()).collect();
            let several = format!("the IAMRoleSelectors {} all match, and only one may", names.join(", "));
            return if names.is_empty() { Ok(None) } else { Err(no_role(several)) };
        };
        let (name, version) = (selector.name_any(), selector.resource_version().unwrap_or_default());
        let role: RoleArn = selector
            .spec
            .arn
            .parse()
            .map_err(|why| no_role(format!("IAMRoleSelector {name}: spec.arn {why}")))?;
        let message = format!("roleARN: {role}, selectorName: {name}, selectorResourceVersion: {version}");
        Ok(Some((role, message)))
    }

    fn mapped_role(&self, policy: Policy, known: &Content) -> Result<Option<RoleArn>, Unknown> {
        let named = self.of_namespace(NAMESPACE_ACCOUNT);
        match self.of_namespace(NAMESPACE_TEAM) {
            Some(team) if policy.role_maps && policy.teams => {
                let role = self.look_up(policy, known, TEAM_MAP, team)?;
                return role
                    .map(Some)
                    .ok_or_else(|| no_role(format!("{TEAM_MAP} has no entry for {team:?}")));
            }
            Some(_) if named.is_none() => {
                let why = "needs --enable-carm and the feature gate TeamLevelCARM";
                return Err(Problem::new(Reason::NotSupported, why).at(NAMESPACE_TEAM).into());
            }
            _ => {}
        }
        let stored =
            self.account_in_status.filter(|account| *account != self.home_account && !self.is_tenant);
        let Some(account) = named.or(stored) else { return Ok(None) };
        let role = if policy.role_maps { self.look_up(policy, known, ACCOUNT_MAP, account)? } else { None };
        match role {
            Some(role) if role.account.id == account => Ok(Some(role)),
            Some(role) => Err(no_role(format!("{ACCOUNT_MAP} gives {role} for the other account {account}"))),
            None if account == self.home_account => Ok(None),
            None if policy.role_maps => Err(no_role(format!("{ACCOUNT_MAP} has no entry for {account:?}"))),
            None => Err(no_role(format!(
                "it belongs in account {account}, but no IAMRoleSelector matches and --enable-carm is off"
            ))),
        }
    }

    fn look_up(
        &self,
        policy: Policy,
        known: &Content,
        map: &str,
        id: &str,
    ) -> Result<Option<RoleArn>, Unknown> {
        let listed = if map == TEAM_MAP { &known.team_map } else { &known.account_map };
        let Some(entries) = listed.all()?.get(map) else { return Ok(None) };
        let of_service = entries.get(&format!("{}.{id}", self.kind.service)).filter(|_| policy.per_service);
        let arn = of_service.or_else(|| entries.get(id));
        arn.map(|arn| arn.parse().map_err(|why| no_role(format!("{map}: the entry for {id} {why}"))))
            .transpose()
    }
}

fn no_role(why: String) -> Unknown {
    Problem::new(Reason::RoleNotAvailable, format!("IAM Role is not available: {why}")).into()
}

fn invalid(place: &str, value: &str, why: &str) -> Problem {
    Problem::new(Reason::InvalidSpec, format!("{:?} {why}", shorten(value, 200))).at(place)
}

#[cfg(test)]
mod tests {
    use keelson_api::role_selector::{IAMRoleSelector, IAMRoleSelectorSpec};

    use super::*;
    use crate::accounts::surroundings::Known;
    use crate::fixture::WIDGET;

    const HOME: &str = "000000000000";
    const OTHER: &str = "111111111111";
    /// Marks the namespace as a tenant's.
    const TENANT: &str = "tenant";
    const MAPS: Policy = Policy {
        role_maps: true,
        teams: false,
        per_service: false,
        selectors: false,
        unsafe_endpoints: false,
    };

    fn pairs(pairs: &[(&str, &str)]) -> Labels {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    fn arn(name: &str) -> String {
        format!("arn:aws:iam::{OTHER}:role/{name}")
    }

    fn maps() -> Content {
        let map = |name: &str, entries| Known::Listed([(name.to_owned(), pairs(entries))].into());
        let (plain, own) = (arn("plain"), arn("own"));
        let accounts = [(OTHER, &*plain), ("test.111111111111", &own), ("222222222222", &plain)];
        let team = arn("team");
        let teams = [("blue", &*team)];
        Content {
            account_map: map(ACCOUNT_MAP, &accounts),
            team_map: map(TEAM_MAP, &teams),
            ..Content::default()
        }
    }

    /// The region and role, or the refusal. `own` is the annotated region, and the region and account in status.
    fn ask(policy: Policy, known: &Content, namespace: &[(&str, &str)], own: [Option<&str>; 3]) -> String {
        let question = Question {
            kind: &WIDGET,
            labels: &Labels::new(),
            namespace: &Namespace { annotations: pairs(namespace), ..Namespace::default() },
            is_tenant: namespace.iter().any(|(name, _)| *name == TENANT),
            region: own[0],
            settled_region: own[1],
            settled_account: own[2],
            account_in_status: own[2],
            home_region: "home",
            home_account: HOME,
        };
        match question.answer(policy, known) {
            Ok(Choice { place, .. }) => {
                format!("{} {}", place.region, place.role.map_or("own".to_owned(), |role| role.to_string()))
            }
            Err(Unknown::NotYet) => "not yet".to_owned(),
            Err(Unknown::Problem(problem)) => problem.message,
        }
    }

    #[test]
    fn the_region_in_status_outranks_the_object_which_outranks_its_namespace() {
        let region = |namespace, own| ask(MAPS, &Content::default(), namespace, own);
        let (default, own) = ([(NAMESPACE_REGION, "eusc-de-east-1")], Some("us-gov-west-1"));
        assert_eq!(region(&default, [own, Some("eu-west-1"), None]), "eu-west-1 own");
        assert_eq!(region(&default, [own, None, None]), "us-gov-west-1 own");
        assert_eq!(region(&default, [None; 3]), "eusc-de-east-1 own");
        assert_eq!(region(&[], [None; 3]), "home own");
        for host in ["evil.example/", "s3", "s3-us-west-2", "s3-website-us-east-1", "compute-1"] {
            assert!(region(&[], [Some(host), None, None]).contains("is not a region"), "{host}");
        }
        assert!(region(&[(NAMESPACE_ENDPOINT, "http://host")], [None; 3]).contains("--allow-unsafe"));
    }

    #[test]
    fn a_team_outranks_an_account_and_a_service_entry_a_plain_one() {
        let both = [(NAMESPACE_ACCOUNT, OTHER), (NAMESPACE_TEAM, "blue")];
        let role = |policy| ask(policy, &maps(), &both, [None; 3]);
        assert!(role(MAPS).ends_with("role/plain"));
        assert!(role(Policy { per_service: true, ..MAPS }).ends_with("role/own"));
        assert!(role(Policy { teams: true, ..MAPS }).ends_with("role/team"));
        assert!(ask(MAPS, &maps(), &[], [None, None, Some(OTHER)]).ends_with("role/plain"));
    }

    #[test]
    fn no_doubt_about_the_role_ends_in_the_controllers_own_account() {
        let of = |account| [(NAMESPACE_ACCOUNT, account)];
        assert_eq!(ask(MAPS, &Content::default(), &of(OTHER), [None; 3]), "not yet");
        for (policy, namespace, stored, says) in [
            (MAPS, &of("333333333333")[..], None, "has no entry"),
            (MAPS, &of("222222222222"), None, "for the other account"),
            (MAPS, &of(OTHER), Some(HOME), "its resource is in account 000000000000"),
            (MAPS, &of(HOME), Some(OTHER), "its resource is in account 111111111111"),
            (MAPS, &[(NAMESPACE_TEAM, "blue")], None, "TeamLevelCARM"),
            (Policy::default(), &of(OTHER), None, "--enable-carm is off"),
            (Policy::default(), &[], Some(OTHER), "--enable-carm is off"),
        ] {
            let answer = ask(policy, &maps(), namespace, [None, None, stored]);
            assert!(answer.contains(says), "{answer}");
        }
    }

    #[test]
    fn a_tenant_gets_the_role_of_its_namespace_and_no_other() {
        let (tenant, mapped) = ((TENANT, ""), (NAMESPACE_ACCOUNT, OTHER));
        assert!(ask(MAPS, &maps(), &[tenant, mapped], [None; 3]).ends_with("role/plain"));
        for (namespace, in_status) in [
            (&[tenant][..], None),
            (&[tenant], Some(OTHER)),
            (&[tenant, (NAMESPACE_ACCOUNT, HOME)], None),
            (&[tenant, mapped, (NAMESPACE_ENDPOINT, "https://host")], None),
        ] {
            let answer = ask(MAPS, &maps(), namespace, [None, None, in_status]);
            assert!(answer.contains("--strict-tenancy"), "{answer}");
        }
    }

    #[test]
    fn a_label_alone_gives_a_tenant_no_role() {
        let role = |namespaces: serde_json::Value, is_tenant| {
            let spec = serde_json::json!({
                "arn": arn("a"), "resourceLabelSelector": {"matchLabels": {"role": "a"}}, "namespaceSelector": namespaces,
            });
            let selector = IAMRoleSelector::new("s", serde_json::from_value(spec).unwrap());
            let known = Content {
                selectors: Known::Listed([("s".to_owned(), selector)].into()),
                ..Content::default()
            };
            let question = Question {
                kind: &WIDGET,
                labels: &pairs(&[("role", "a")]),
                namespace: &Namespace { name: "team".into(), ..Namespace::default() },
                is_tenant,
                region: None,
                settled_region: None,
                settled_account: None,
                account_in_status: None,
                home_region: "home",
                home_account: HOME,
            };
            question
                .answer(Policy { selectors: true, ..Policy::default() }, &known)
                .is_ok_and(|it| it.selected.is_some())
        };
        assert_eq!([false, true].map(|is_tenant| role(serde_json::Value::Null, is_tenant)), [true, false]);
        assert!(role(serde_json::json!({"names": ["team"]}), true));
    }

    #[test]
    fn one_selector_gives_the_role_and_two_or_a_broken_one_give_none() {
        let with = |arns: &[&str]| {
            let selectors = arns.iter().enumerate().map(|(index, arn)| {
                let spec = IAMRoleSelectorSpec { arn: arn.to_string(), ..Default::default() };
                (index.to_string(), IAMRoleSelector::new(&format!("s{index}"), spec))
            });
            let known = Content { selectors: Known::Listed(selectors.collect()), ..Content::default() };
            ask(Policy { selectors: true, ..Policy::default() }, &known, &[], [None; 3])
        };
        assert_eq!(with(&[]), "home own");
        assert!(with(&[&arn("a")]).ends_with("role/a"));
        assert!(with(&[&arn("a"), &arn("b")]).contains("s0, s1 all match"));
        assert!(with(&["admin"]).contains("s0: spec.arn is not"));
    }
}
