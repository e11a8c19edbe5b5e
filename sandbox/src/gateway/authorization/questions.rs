//! What AWS asks IAM about a call: which actions, on which resources, with which tags.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::policy::{Access, Policy};
use crate::ACCOUNT_ID;
use crate::gateway::account::Account;
use crate::gateway::kinds::{KINDS, Kind};
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::Request;
use crate::gateway::xml::Element;

type Tags = BTreeMap<String, String>;

/// What an EC2 ID has before its last dash, and the type in its ARN.
const EC2_TYPES: [(&str, &str); 28] = [
    ("acl", "network-acl"),
    ("ami", "image"),
    ("cr", "capacity-reservation"),
    ("dopt", "dhcp-options"),
    ("eigw", "egress-only-internet-gateway"),
    ("eipalloc", "elastic-ip"),
    ("eni", "network-interface"),
    ("fl", "vpc-flow-log"),
    ("i", "instance"),
    ("igw", "internet-gateway"),
    ("lt", "launch-template"),
    ("nat", "natgateway"),
    ("pcx", "vpc-peering-connection"),
    ("pg", "placement-group"),
    ("pl", "prefix-list"),
    ("rtb", "route-table"),
    ("sg", "security-group"),
    ("sgr", "security-group-rule"),
    ("sir", "spot-instances-request"),
    ("snap", "snapshot"),
    ("subnet", "subnet"),
    ("tgw", "transit-gateway"),
    ("tgw-attach", "transit-gateway-attachment"),
    ("tgw-rtb", "transit-gateway-route-table"),
    ("vol", "volume"),
    ("vpc", "vpc"),
    ("vpce", "vpc-endpoint"),
    ("vpce-svc", "vpc-endpoint-service"),
];

pub(super) struct Questions<'a> {
    pub account: &'a Account,
    pub request: &'a Request,
    pub policies: &'a [Arc<Policy>],
}

impl Questions<'_> {
    /// The call's own come first.
    pub async fn all(&self) -> Vec<Access> {
        let Request { service, action: name, parameters, region, .. } = self.request;
        let action = format!("{service}:{name}");
        let on = |resource: String| vec![Access::new(&action, Some(resource))];
        let all: Vec<Access> = match (service.as_str(), name.as_str()) {
            ("sts", "GetCallerIdentity") => Vec::new(),
            ("sts", "AssumeRole") => on(parameters.text("RoleArn").to_owned()),
            ("ec2", _) if name.starts_with("Describe") => on("*".to_owned()),
            ("ec2", "RunInstances") => self.run_instances(parameters).await,
            ("ec2", "CreateFleet") => self.create_fleet().await,
            ("ec2", _) => self.ec2(&action).await,
            ("iam", _) => self.iam(&action).await,
            ("eks", "DescribeCluster") => {
                on(self.arn("eks", &format!("cluster/{}", parameters.text("name"))))
            }
            ("ssm", "GetParameter") => on(self.parameter_arn(parameters.text("Name"))),
            ("ecr", _) if let Some(name) = parameters.get("repositoryName") => {
                let tags = action == "ecr:CreateRepository" && parameters.get("tags").is_some();
                let actions = [action.as_str()].into_iter().chain(tags.then_some("ecr:TagResource"));
                actions
                    .map(|it| Access::new(it, Some(self.arn("ecr", &format!("repository/{name}")))))
                    .collect()
            }
            ("sqs", _) => {
                let queue = parameters.get("QueueName").or(parameters.text("QueueUrl").rsplit('/').next());
                vec![Access::new(
                    action.trim_end_matches("Batch"),
                    Some(self.arn("sqs", queue.unwrap_or_default())),
                )]
            }
            ("arc-zonal-shift", _) => {
                let access = Access::new(&action, Some("*".to_owned()));
                vec![access.with("arc-zonal-shift:ResourceIdentifier", parameters.text("resourceIdentifier"))]
            }
            ("pricing", _) => on("*".to_owned()),
            _ => vec![Access::new(&action, None)],
        };
        let is_global = |access: &Access| ["iam:", "route53:"].iter().any(|it| access.action.starts_with(it));
        let placed = |access: Access| match is_global(&access) {
            true => access.with("aws:RequestedRegion", "us-east-1"),
            false => access.with("aws:RequestedRegion", region),
        };
        all.into_iter().map(placed).collect()
    }

    async fn ec2(&self, action: &str) -> Vec<Access> {
        let Request { action: name, parameters, .. } = self.request;
        // A route's target is not a resource of the call.
        let counts = |key: &str| {
            !matches!(name.as_str(), "CreateRoute" | "ReplaceRoute" | "DeleteRoute") || key == "RouteTableId"
        };
        let is_top_level = |key: &str| {
            key.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')
                .chars()
                .all(char::is_alphanumeric)
        };
        let named =
            parameters.0.iter().filter(|(key, _)| key.contains("Id") && is_top_level(key) && counts(key));
        let mut all = Vec::new();
        for (_, id) in named {
            let access = self.existing(action, id).await;
            all.extend(access.map(|access| requesting(access, &tag_list(parameters, "Tag"))));
        }
        let mut made = specified_tags(parameters);
        let kind = KINDS.iter().find(|kind| kind.creates.iter().any(|(create, _)| create == name));
        if let Some(r#type) = kind.and_then(|kind| type_of(kind.id_prefix)) {
            made.entry(r#type.to_owned()).or_default();
        }
        all.extend(self.making(name, &made));
        if all.is_empty() {
            all.push(Access::new(action, None));
        }
        if let Some(role) = parameters.get("DeliverLogsPermissionArn") {
            all.push(pass_role(role, "vpc-flow-logs.amazonaws.com"));
        }
        if name == "CreateFlowLogs"
            && parameters.get("LogDestinationType").is_some_and(|it| it != "cloud-watch-logs")
        {
            all.push(Access::new("logs:CreateLogDelivery", Some("*".to_owned())));
        }
        if name == "CreateVpcEndpoint" && parameters.get("PrivateDnsEnabled") == Some("true") {
            let zone = format!("arn:{}:route53:::hostedzone/ZSANDBOX", self.partition());
            all.push(Access::new("route53:AssociateVPCWithHostedZone", Some(zone)));
        }
        all
    }

    /// A fleet launches in its caller's name, so it needs all that RunInstances would.
    async fn create_fleet(&self) -> Vec<Access> {
        let fleet = &self.request.parameters;
        let mut made = specified_tags(fleet);
        for r#type in ["fleet", "instance"] {
            made.entry(r#type.to_owned()).or_default();
        }
        let (mut all, mut launches) = (self.making("CreateFleet", &made), Vec::new());
        for config in fleet.list("LaunchTemplateConfigs") {
            let mut launch = Parameters::default();
            launch.put("LaunchTemplate", config.member("LaunchTemplateSpecification"));
            let specifications = fleet.list("TagSpecification").into_iter();
            launch
                .set_list("TagSpecification", specifications.filter(|it| it.text("ResourceType") != "fleet"));
            if fleet.get("TargetCapacitySpecification.DefaultTargetCapacityType") == Some("spot") {
                launch.set("InstanceMarketOptions.MarketType", "spot");
            }
            let overrides = config.list("Overrides");
            let ids = overrides.iter().flat_map(|it| [it.get("SubnetId"), it.get("ImageId")]).flatten();
            let mut ids: BTreeSet<_> = ids.map(str::to_owned).collect();
            ids.extend(self.template(&launch).await.map(|(id, _)| id));
            for id in ids {
                all.extend(self.existing("ec2:CreateFleet", &id).await);
                launches.extend(self.existing("ec2:RunInstances", &id).await);
            }
            launches.extend(self.run_instances(&launch).await);
        }
        all.extend(launches);
        all
    }

    async fn run_instances(&self, request: &Parameters) -> Vec<Access> {
        let template = self.template(request).await;
        let data = template.as_ref().map(|(_, data)| data.clone()).unwrap_or_default();
        let launch = request.over(&data);
        let is_spot = launch.get("InstanceMarketOptions.MarketType") == Some("spot");
        let parts = ["instance", "network-interface", "volume"]
            .into_iter()
            .chain(is_spot.then_some("spot-instances-request"));
        let mut made: BTreeMap<_, _> = parts.map(|part| (part.to_owned(), Tags::new())).collect();
        for (part, tags) in specified_tags(&data).into_iter().chain(specified_tags(request)) {
            made.entry(part).or_default().extend(tags);
        }
        let mut all = self.making("RunInstances", &made);
        let named = launch.0.iter().filter(|(key, _)| key.contains("Id")).map(|(_, id)| id);
        for id in named.chain(template.as_ref().map(|(id, _)| id)).collect::<BTreeSet<_>>() {
            all.extend(self.existing("ec2:RunInstances", id).await);
        }
        if let Some(name) = launch.text("ImageId").strip_prefix("resolve:ssm:") {
            all.push(Access::new("ssm:GetParameters", Some(self.parameter_arn(name))));
        }
        let by_arn = || launch.get("IamInstanceProfile.Arn")?.rsplit('/').next();
        if let Some(name) = launch.get("IamInstanceProfile.Name").or_else(by_arn)
            && let Some(profile) = self.entity("InstanceProfile", name).await
        {
            all.extend(
                profile
                    .texts("Roles/member/Arn")
                    .into_iter()
                    .map(|role| pass_role(role, "ec2.amazonaws.com")),
            );
        }
        all
    }

    /// The ID and the data of the template that a launch names.
    async fn template(&self, launch: &Parameters) -> Option<(String, Parameters)> {
        let mut reference = launch.member("LaunchTemplate");
        let version = reference.0.remove("Version").unwrap_or_else(|| "$Default".to_owned());
        if reference.0.is_empty() {
            return None;
        }
        reference.set("LaunchTemplateVersion.1", version);
        let reply = self.ask("ec2", "DescribeLaunchTemplateVersions", reference).await?;
        let field = |name| reply.text(&format!("launchTemplateVersionSet/item/{name}")).to_owned();
        let key = (field("launchTemplateId"), field("versionNumber"));
        let data = self.account.memory.lock().await.template_data.get(&key).cloned()?;
        Some((key.0, data))
    }

    /// For resources that a call makes, by type. Tagging them is an action of its own.
    fn making(&self, call: &str, made: &BTreeMap<String, Tags>) -> Vec<Access> {
        let on = |action: &str, r#type: &str, tags| {
            requesting(Access::new(action, Some(self.arn("ec2", &format!("{type}/*")))), tags)
        };
        let creates = made.iter().map(|(r#type, tags)| on(&format!("ec2:{call}"), r#type, tags));
        let tagged = made.iter().filter(|(_, tags)| !tags.is_empty());
        creates
            .chain(
                tagged
                    .map(|(r#type, tags)| on("ec2:CreateTags", r#type, tags).with("ec2:CreateAction", call)),
            )
            .collect()
    }

    /// Nothing if the text is no known ID, or if its tags matter and it does not exist: EC2 then says that.
    async fn existing(&self, action: &str, id: &str) -> Option<Access> {
        let r#type = type_of(id)?;
        let owner = if matches!(r#type, "image" | "snapshot") { "" } else { ACCOUNT_ID };
        let access = Access::new(action, Some(self.arn_of(owner, "ec2", &format!("{type}/{id}"))));
        if !self.policies.iter().any(|it| it.looks_at_tags(&access)) {
            return Some(access);
        }
        let Some(kind) = Kind::of(id) else {
            let filter = [("Filter.1.Name", "resource-id"), ("Filter.1.Value.1", id)];
            let reply = self.ask("ec2", "DescribeTags", filter.into()).await.unwrap_or_default();
            return Some(tagged(access, "ec2", &tag_set(&reply)));
        };
        let filter = [("Filter.1.Name", kind.id_filter), ("Filter.1.Value.1", id)];
        let filter = if kind.id_filter.is_empty() { Parameters::default() } else { filter.into() };
        let reply = self.ask("ec2", kind.describe, filter).await.unwrap_or_default();
        let (inner, own_id) = kind
            .id
            .rsplit_once('/')
            .map_or((String::new(), kind.id), |(inner, id)| (format!("/{inner}"), id));
        let item =
            reply.all(&format!("{}/item{inner}", kind.set)).into_iter().find(|it| it.text(own_id) == id)?;
        Some(tagged(access, "ec2", &tag_set(item)))
    }

    async fn iam(&self, action: &str) -> Vec<Access> {
        let Request { action: call, parameters, .. } = self.request;
        let requested = tag_list(parameters, "Tags.member");
        let entities = [("InstanceProfile", "instance-profile"), ("Role", "role"), ("Policy", "policy")];
        let subject = entities
            .into_iter()
            .find_map(|(noun, r#type)| Some((noun, r#type, parameters.get(&format!("{noun}Name"))?)));
        let Some((noun, r#type, name)) = subject else {
            let resource = parameters.get("PolicyArn").or(call.starts_with("List").then_some("*"));
            return vec![requesting(Access::new(action, resource.map(str::to_owned)), &requested)];
        };
        let arn = |r#type: &str, name: &str| {
            format!(
                "arn:{}:iam::{ACCOUNT_ID}:{type}{}{name}",
                self.partition(),
                parameters.get("Path").unwrap_or("/")
            )
        };
        let creates = *call == format!("Create{noun}");
        // IAM takes the tags of a new entity for its own, and one that does not exist to have none.
        let found = if creates { None } else { self.entity(noun, name).await };
        let (resource, tags) = match found {
            Some(found) => {
                let tags = found
                    .all("Tags/member")
                    .into_iter()
                    .map(|tag| (tag.text("Key").into(), tag.text("Value").into()));
                (found.text("Arn").to_owned(), tags.collect())
            }
            _ => (arn(r#type, name), if creates { requested.clone() } else { Tags::new() }),
        };
        let on = |action: &str| {
            tagged(requesting(Access::new(action, Some(resource.clone())), &requested), "iam", &tags)
        };
        let mut all = vec![on(action)];
        if creates && !requested.is_empty() {
            all.push(on(&format!("iam:Tag{noun}")));
        }
        if call == "AddRoleToInstanceProfile" {
            let name = parameters.text("RoleName");
            let role = self
                .entity("Role", name)
                .await
                .map_or_else(|| arn("role", name), |it| it.text("Arn").to_owned());
            all.push(pass_role(&role, "ec2.amazonaws.com"));
        }
        all
    }

    async fn entity(&self, noun: &str, name: &str) -> Option<Element> {
        let reply =
            self.ask("iam", &format!("Get{noun}"), [(format!("{noun}Name").as_str(), name)].into()).await?;
        reply.all(&format!("Get{noun}Result/{noun}")).first().copied().cloned()
    }

    /// A read in the caller's account and region, which is not recorded.
    async fn ask(&self, service: &str, action: &str, parameters: Parameters) -> Option<Element> {
        let (region, role_key) = (self.request.region.clone(), self.request.role_key.clone());
        let request = Request { region, role_key, ..Request::query(service, action, parameters) };
        self.account.answer(&request).await.ok()?.into_xml().ok()
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        self.arn_of(ACCOUNT_ID, service, resource)
    }

    fn arn_of(&self, owner: &str, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{owner}:{resource}", self.partition(), self.request.region)
    }

    fn partition(&self) -> &'static str {
        let others = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov")];
        others.into_iter().find(|(start, _)| self.request.region.starts_with(start)).map_or("aws", |it| it.1)
    }

    /// AWS's public parameters belong to no account.
    fn parameter_arn(&self, name: &str) -> String {
        let owner = if name.starts_with("/aws/service/") { "" } else { ACCOUNT_ID };
        self.arn_of(owner, "ssm", &format!("parameter/{}", name.trim_start_matches('/')))
    }
}

fn type_of(id: &str) -> Option<&'static str> {
    let (prefix, _) = id.rsplit_once('-')?;
    EC2_TYPES.iter().find(|(known, _)| *known == prefix).map(|(_, r#type)| *r#type)
}

fn tag_set(item: &Element) -> Tags {
    item.all("tagSet/item")
        .into_iter()
        .map(|tag| (tag.text("key").into(), tag.text("value").into()))
        .collect()
}

fn tag_list(parameters: &Parameters, name: &str) -> Tags {
    parameters
        .list(name)
        .iter()
        .map(|tag| (tag.text("Key").to_owned(), tag.text("Value").to_owned()))
        .collect()
}

/// By the type of resource that they are for.
fn specified_tags(parameters: &Parameters) -> BTreeMap<String, Tags> {
    let specifications =
        ["TagSpecification", "TagSpecifications"].into_iter().flat_map(|name| parameters.list(name));
    specifications.map(|it| (it.text("ResourceType").to_owned(), tag_list(&it, "Tag"))).collect()
}

fn requesting(access: Access, tags: &Tags) -> Access {
    tags.iter().fold(access, |access, (key, value)| {
        access.with(&format!("aws:RequestTag/{key}"), value).with("aws:TagKeys", key)
    })
}

fn tagged(access: Access, service: &str, tags: &Tags) -> Access {
    tags.iter().fold(access, |access, (key, value)| {
        access
            .with(&format!("aws:ResourceTag/{key}"), value)
            .with(&format!("{service}:ResourceTag/{key}"), value)
    })
}

fn pass_role(role: &str, service: &str) -> Access {
    Access::new("iam:PassRole", Some(role.to_owned())).with("iam:PassedToService", service)
}
