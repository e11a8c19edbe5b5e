//! Walks the members of the resolved model.

use std::collections::BTreeMap;

use super::{Member, Struct, Type};

/// Gets a member's path by JSON names, the shape that has it, and the member.
pub type Visitor<'a> = dyn FnMut(&str, &str, &Member) + 'a;

/// Visits a member and all inside it, but nothing inside one that was removed.
pub fn visit(structs: &BTreeMap<String, Struct>, shape: &str, member: &Member, visitor: &mut Visitor<'_>) {
    visitor(&member.json, shape, member);
    if !member.removed {
        visit_inside(structs, &member.json, &member.r#type, visitor);
    }
}

/// Visits the members inside a value of this type. A recursive shape is entered once on each path.
pub fn visit_inside(structs: &BTreeMap<String, Struct>, path: &str, of: &Type, visitor: &mut Visitor<'_>) {
    let mut open = vec![(path.to_owned(), of, Vec::new())];
    while let Some((path, r#type, trail)) = open.pop() {
        match r#type {
            Type::List(item) => open.push((format!("{path}[]"), item, trail)),
            Type::Map(value) => open.push((format!("{path}{{}}"), value, trail)),
            Type::Struct(shape) if !trail.contains(&shape) => {
                for member in structs.get(shape).into_iter().flat_map(|it| &it.members) {
                    let path = format!("{path}.{}", member.json);
                    visitor(&path, shape, member);
                    if !member.removed {
                        open.push((path, &member.r#type, [trail.as_slice(), &[shape]].concat()));
                    }
                }
            }
            _ => {}
        }
    }
}
