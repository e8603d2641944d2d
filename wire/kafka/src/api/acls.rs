//! ACLs in Kafka's numbers. It has none for ordinary tables, so its APIs never see their grants.

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::protocol::StrBytes;
use stoa_engine::access::{Acl, Operation, Resource};

use crate::codec::text;
use crate::refusal::Refusal;

const ANY: i8 = 1;
/// As a pattern in a filter: every ACL that covers the name.
const MATCH: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const DENY: i8 = 2;
const ALLOW: i8 = 3;
/// Both lists are numbered from this.
const FIRST: i8 = 2;
const RESOURCES: [Resource; 4] =
    [Resource::Topic, Resource::Group, Resource::Cluster, Resource::TransactionalId];
const OPERATIONS: [Operation; 11] = {
    use Operation::*;
    [
        All,
        Read,
        Write,
        Create,
        Delete,
        Alter,
        Describe,
        ClusterAction,
        DescribeConfigs,
        AlterConfigs,
        IdempotentWrite,
    ]
};

fn number<T: PartialEq>(list: &[T], item: T) -> Option<i8> {
    list.iter().position(|listed| *listed == item).map(|at| at as i8 + FIRST)
}

fn numbered<T: Copy>(list: &[T], number: i8) -> Option<T> {
    list.get(usize::try_from(number.checked_sub(FIRST)?).ok()?).copied()
}

/// One bit for each operation that a resource has and `may` allows.
pub(super) fn operation_bits(resource: Resource, may: impl Fn(Operation) -> bool) -> i32 {
    let possible: i32 = match resource {
        Resource::Group => 0b1101_0100_1000,
        Resource::Cluster => 0b1_1111_1010_0000,
        _ => 0b1101_1111_1000,
    };
    let allowed = OPERATIONS.into_iter().zip(FIRST..).filter(|(operation, _)| may(*operation));
    possible & allowed.map(|(_, number)| 1 << number).sum::<i32>()
}

/// An ACL, or with its texts optional a filter for some.
#[derive(Clone)]
pub(super) struct Numbered<Text = StrBytes> {
    pub(super) resource: i8,
    pub(super) name: Text,
    pub(super) pattern: i8,
    pub(super) principal: Text,
    pub(super) host: Text,
    pub(super) operation: i8,
    pub(super) permission: i8,
}

pub(super) type Filter = Numbered<Option<StrBytes>>;

impl Numbered {
    pub(super) fn of(acl: &Acl) -> Option<Numbered> {
        Some(Numbered {
            resource: number(&RESOURCES, acl.resource)?,
            name: text(&*acl.name),
            pattern: if acl.prefixed { PREFIXED } else { LITERAL },
            principal: text(format!("User:{}", acl.user)),
            host: text(acl.host_text()),
            operation: number(&OPERATIONS, acl.operation)?,
            permission: if acl.deny { DENY } else { ALLOW },
        })
    }

    pub(super) fn to_acl(&self) -> Result<Acl, Refusal> {
        if ![LITERAL, PREFIXED].contains(&self.pattern) || ![ALLOW, DENY].contains(&self.permission)
        {
            return Err(Refusal::invalid("an ACL is literal or prefixed, and allows or denies"));
        }
        Ok(Acl {
            user: self
                .principal
                .strip_prefix("User:")
                .ok_or_else(|| Refusal::invalid("a principal is User:NAME"))?
                .to_owned(),
            resource: numbered(&RESOURCES, self.resource)
                .ok_or_else(|| Refusal::invalid("Stoa has no such type of resource"))?,
            name: self.name.to_string(),
            prefixed: self.pattern == PREFIXED,
            host: Acl::parse_host(&self.host)
                .map_err(|error| Refusal::invalid(&error.to_string()))?,
            operation: numbered(&OPERATIONS, self.operation)
                .ok_or_else(|| Refusal::invalid("Stoa has no such operation"))?,
            deny: self.permission == DENY,
        })
    }
}

/// One that another broker has described.
pub fn described_acl(resource: &DescribeAclsResource, acl: &AclDescription) -> Result<Acl, String> {
    let numbered = Numbered {
        resource: resource.resource_type,
        name: resource.resource_name.clone(),
        pattern: resource.pattern_type,
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation,
        permission: acl.permission_type,
    };
    numbered.to_acl().map_err(|refusal| refusal.message)
}

impl Filter {
    pub(super) fn matches(&self, acl: &Acl) -> bool {
        let code =
            |wanted: i8, own: Option<i8>| own.is_some_and(|own| wanted == ANY || wanted == own);
        let named = |name: &StrBytes| {
            if self.pattern == MATCH { acl.covers(name) } else { **name == acl.name }
        };
        code(self.resource, number(&RESOURCES, acl.resource))
            && self.name.as_ref().is_none_or(named)
            && (self.pattern == MATCH
                || code(self.pattern, Some(if acl.prefixed { PREFIXED } else { LITERAL })))
            && self
                .principal
                .as_ref()
                .is_none_or(|wanted| wanted.strip_prefix("User:") == Some(&acl.user))
            && self
                .host
                .as_ref()
                .is_none_or(|wanted| Acl::parse_host(wanted).is_ok_and(|host| host == acl.host))
            && code(self.operation, number(&OPERATIONS, acl.operation))
            && code(self.permission, Some(if acl.deny { DENY } else { ALLOW }))
    }
}
