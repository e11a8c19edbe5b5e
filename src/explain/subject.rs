//! What is to be explained, named as kubectl names it.

use anyhow::{Result, anyhow, bail};
use keelson_runtime::kind::Kind;

use crate::services;

#[derive(Clone, Copy)]
pub enum Sort {
    Nodes(NodeSort),
    Generated(&'static Kind),
}

/// The kinds that the autoscaler answers for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeSort {
    Pod,
    Node,
    Claim,
    Pool,
    Class,
}

struct Spelling {
    sort: Sort,
    group: &'static str,
    /// Its kind, its plural and its short names.
    names: Vec<&'static str>,
}

/// Takes `KIND NAME` or `KIND/NAME`.
pub fn parse<'a>(first: &'a str, second: Option<&'a str>) -> Result<(Sort, &'a str)> {
    let (kind, name) = match (first.split_once('/'), second) {
        (Some(parts), None) => parts,
        (None, name) => (first, name.unwrap_or_default()),
        (Some(_), Some(_)) => bail!("name one object, as KIND NAME or as KIND/NAME"),
    };
    let sort = sort_of(kind)?;
    if name.is_empty() {
        bail!("name the object too, as in `keelson explain {kind} NAME`");
    }
    if let Some((namespace, name)) = name.split_once('/') {
        bail!("a namespace is given with -n, as in `keelson explain {kind} {name} -n {namespace}`");
    }
    Ok((sort, name))
}

fn spellings() -> Vec<Spelling> {
    let own = |sort, group, names: &[_]| Spelling { sort: Sort::Nodes(sort), group, names: names.to_vec() };
    let of_nodes = [
        own(NodeSort::Pod, "", &["Pod", "pods", "po"]),
        own(NodeSort::Node, "", &["Node", "nodes", "no"]),
        own(NodeSort::Claim, "karpenter.sh", &["NodeClaim", "nodeclaims"]),
        own(NodeSort::Pool, "karpenter.sh", &["NodePool", "nodepools"]),
        own(NodeSort::Class, "karpenter.k8s.aws", &["EC2NodeClass", "ec2nodeclasses", "ec2nc", "ec2ncs"]),
    ];
    let generated = services::kinds().map(|kind| Spelling {
        sort: Sort::Generated(kind),
        group: kind.name.group,
        names: vec![kind.name.kind, kind.plural],
    });
    of_nodes.into_iter().chain(generated).collect()
}

/// A group may follow the name, whole or its start, as in `subnets.ec2`. So may a version before that.
fn sort_of(given: &str) -> Result<Sort> {
    let (all, lower) = (spellings(), given.to_ascii_lowercase());
    let (word, rest) = lower.split_once('.').unwrap_or((&lower, ""));
    let is_version =
        |part: &str| part.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let group = rest.split('.').skip_while(|part| is_version(part)).collect::<Vec<_>>().join(".");
    let is_it = |it: &&Spelling| {
        it.group.starts_with(&group) && it.names.iter().any(|it| it.eq_ignore_ascii_case(word))
    };
    all.iter().find(is_it).map(|it| it.sort).ok_or_else(|| {
        let distance = |name: &&str| strsim::damerau_levenshtein(&name.to_ascii_lowercase(), word);
        let scored = all.iter().filter_map(|it| Some((it.names.iter().map(distance).min()?, it.names[0])));
        let nearest =
            scored.min_by_key(|(distance, _)| *distance).filter(|(distance, _)| *distance <= word.len() / 3);
        match nearest {
            Some((_, kind)) => anyhow!("cannot explain the kind {given:?}; did you mean {kind}?"),
            None => {
                let kinds: Vec<_> = all.iter().map(|it| it.names[0]).collect();
                anyhow!("cannot explain the kind {given:?}; the kinds are {}", kinds.join(", "))
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let mut words = line.split(' ');
        match parse(words.next().unwrap(), words.next()) {
            Ok((Sort::Nodes(sort), name)) => format!("{sort:?} {name}"),
            Ok((Sort::Generated(kind), name)) => format!("{} {name}", kind.name.kind),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn kinds_are_spelt_as_for_kubectl() {
        for (line, expected) in [
            ("po web", "Pod web"),
            ("PODS/web", "Pod web"),
            ("ec2nc a", "Class a"),
            ("nodepool.karpenter.sh/a.b", "Pool a.b"),
            ("nodeclaims.v1.karpenter.sh a", "Claim a"),
            ("vpcs.ec2 main", "VPC main"),
            ("securitygroup/a", "SecurityGroup a"),
        ] {
            assert_eq!(read(line), expected);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (line, expected) in [
            ("nodpool a", "did you mean NodePool?"),
            ("deployment a", "the kinds are Pod, Node, NodeClaim"),
            ("nodes.metrics.k8s.io a", "cannot explain"),
            ("pod", "name the object too"),
            ("pod/", "name the object too"),
            ("pod/a b", "name one object"),
            ("pod shop/web", "pod web -n shop"),
        ] {
            assert!(read(line).contains(expected), "{line}: {}", read(line));
        }
    }
}
