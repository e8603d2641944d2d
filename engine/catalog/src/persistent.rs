//! Maps that share what they have in common, so that a copy and a comparison cost only the difference.

use std::ops::Deref;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::{Deserialize, Serialize};

/// Equal to another only if it is the very same.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Same<T>(pub(crate) Arc<T>);

impl<T> Clone for Same<T> {
    fn clone(&self) -> Same<T> {
        Same(self.0.clone())
    }
}

impl<T> PartialEq for Same<T> {
    fn eq(&self, other: &Same<T>) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Deref for Same<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.0
    }
}

pub(crate) type Named<T> = OrdMap<String, T>;

/// Each name whose value differs, with the value before and after. `None` stands for an empty map.
pub(crate) fn differences<'a, K: Clone + Ord, T: Clone + PartialEq>(
    before: Option<&'a OrdMap<K, T>>,
    after: Option<&'a OrdMap<K, T>>,
) -> Vec<(&'a K, Option<&'a T>, Option<&'a T>)> {
    let (Some(before), Some(after)) = (before, after) else {
        let removed = before.into_iter().flatten().map(|(name, value)| (name, Some(value), None));
        return removed
            .chain(after.into_iter().flatten().map(|(name, value)| (name, None, Some(value))))
            .collect();
    };
    let each = before.diff(after).map(|difference| match difference {
        DiffItem::Add(name, value) => (name, None, Some(value)),
        DiffItem::Update { old: (_, old), new: (name, new) } => (name, Some(old), Some(new)),
        DiffItem::Remove(name, value) => (name, Some(value), None),
    });
    each.collect()
}
