//! The spec that `adopt` would write for a resource, less what says nothing.

use keelson_runtime::kind::{Change, Field, TAGS, Unset};
use keelson_runtime::path;
use keelson_runtime::plan::{self, Desired};
use keelson_runtime::problem::Problem;
use keelson_runtime::reconcile::inspect::is_reserved_tag;
use serde_json::{Value, json};

use super::survey::{Found, Network};

/// What AWS chooses for a field that is left out. A kind's data has only the defaults that keelson applies.
const AWS_DEFAULTS: [(&str, &str); 9] = [
    ("availabilityMode", "zonal"),
    ("connectivityType", "public"),
    ("instanceTenancy", "default"),
    ("ipAddressType", "ipv4"),
    ("logDestinationType", "cloud-watch-logs"),
    ("maxAggregationInterval", "600"),
    ("publicIPv4Pool", "amazon"),
    (
        "logFormat",
        "${version} ${account-id} ${interface-id} ${srcaddr} ${dstaddr} ${srcport} ${dstport} ${protocol} \
         ${packets} ${bytes} ${start} ${end} ${action} ${log-status}",
    ),
    ("dnsOptions", r#"{"dnsRecordIPType":"ipv4"}"#),
];
/// A field, and another that makes it needless.
const IMPLIED: [(&str, &str); 3] =
    [("availabilityZoneID", "availabilityZone"), ("vpcID", "subnetID"), ("privateIPAddress", "allocationID")];
const GROUP_OWNERS: [&str; 2] =
    ["ingressRules[].userIDGroupPairs[].userID", "egressRules[].userIDGroupPairs[].userID"];

/// It has IDs, and no references yet.
pub fn of(found: &Found, network: &Network) -> Result<Value, Problem> {
    let Found { kind, resource } = found;
    let mut spec = plan::spec_of(kind, resource, &network.region, &unread(found))?;
    let changes_nothing = |spec: &Value| {
        let desired = Desired::new(spec.clone(), String::new()).settled(kind, &resource.id, &network.region);
        let plan = plan::plan(kind, &desired, resource, &desired.fingerprints(kind));
        plan.calls.is_empty() && plan.problems.is_empty() && desired.problems.is_empty()
    };
    let whole = spec.clone();
    let noise = kind.fields.iter().filter(|field| is_noise(field, &whole, network));
    let own_account = GROUP_OWNERS.iter().flat_map(|at| path::expand(&whole, at));
    let own_account = own_account.filter(|at| path::text(&whole, at) == Some(&network.account));
    for places in noise.map(|field| vec![field.name.to_owned()]).chain([own_account.collect()]) {
        let mut shorter = spec.clone();
        places.iter().for_each(|at| drop(path::remove(&mut shorter, at)));
        if changes_nothing(&shorter) {
            spec = shorter;
        }
    }
    Ok(spec)
}

/// Takes out the tags that a spec may not have, and those that `is_ignored` picks.
pub fn drop_tags(spec: &mut Value, is_ignored: impl Fn(&str) -> bool) {
    let Some(Value::Array(mut tags)) = path::remove(spec, TAGS) else { return };
    tags.retain(|tag| tag["key"].as_str().is_some_and(|key| !is_reserved_tag(key) && !is_ignored(key)));
    if !tags.is_empty() {
        spec[TAGS] = json!(tags);
    }
}

/// The fields that AWS does not read back in the form of a spec.
fn unread(found: &Found) -> Value {
    let resource = &found.resource;
    let addresses = path::all(&resource.data, "natGatewayAddresses[]");
    let primary = addresses.iter().find(|it| it["isPrimary"] == true).or(addresses.first());
    // A regional gateway is in no subnet, and has its addresses by zone.
    let primary = primary.filter(|_| resource.text("subnetID").is_some());
    let logged = resource.text("resourceID").map(|id| if id.starts_with("vpc-") { "VPC" } else { "Subnet" });
    json!({
        "allocationID": primary.map(|it| &it["allocationID"]),
        "privateIPAddress": primary.map(|it| &it["privateIP"]),
        "resourceType": logged,
    })
}

fn is_noise(field: &Field, spec: &Value, network: &Network) -> bool {
    let value = &spec[field.name];
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match field.unset {
        _ if value.is_null() => false,
        Unset::Required | Unset::Empty => false,
        Unset::Default { json, .. } => serde_json::from_str::<Value>(json).is_ok_and(|it| it == *value),
        Unset::Unmanaged => {
            let is_here = [&network.region, &network.account].contains(&&text);
            is_all_false(value)
                || (is_here && matches!(field.change, Change::Immutable) && field.name != "description")
                || AWS_DEFAULTS.contains(&(field.name, &text))
                || IMPLIED.iter().any(|(name, by)| *name == field.name && !spec[*by].is_null())
                || (field.name == "policyDocument" && allows_everything(&text))
        }
    }
}

fn is_all_false(value: &Value) -> bool {
    value.as_object().map_or(*value == false, |members| members.values().all(is_all_false))
}

/// The policy that AWS gives an endpoint.
fn allows_everything(policy: &str) -> bool {
    let everything = json!([{"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"}]);
    serde_json::from_str::<Value>(policy).is_ok_and(|policy| policy["Statement"] == everything)
}
