//! What a right is a right to do, and what is said to whoever lacks it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An enum whose variants have the spellings that users type.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name { $($variant,)* }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(match self { $($name::$variant => $word,)* })
            }
        }

        impl $name {
            pub(crate) const VARIANTS: &[$name] = &[$($name::$variant),*];
        }
    };
}

words! {
    Resource {
        Topic = "topic",
        Group = "group",
        Cluster = "cluster",
        TransactionalId = "transactional-id",
        Table = "table",
        Subject = "subject",
    }
}

words! {
    Operation {
        All = "all",
        Read = "read",
        Write = "write",
        Create = "create",
        Delete = "delete",
        Alter = "alter",
        Describe = "describe",
        ClusterAction = "cluster-action",
        DescribeConfigs = "describe-configs",
        AlterConfigs = "alter-configs",
        IdempotentWrite = "idempotent-write",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("user {user:?} is not allowed to {operation} {resource} {name:?}; see `stoa acl add`")]
    Operation { user: String, operation: Operation, resource: Resource, name: String },
    #[error("only an admin of view {0:?} is allowed to do this")]
    NotAdmin(String),
    #[error("the user's password has been changed since this request was let in")]
    PasswordChanged,
    #[error("the view has been deleted")]
    ViewDeleted,
}
