//! One change to the catalog, in a size of its own: what one version has that the one before lacks.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use stoa_format::{CatalogVersion, Document, TableId, ViewId};

use crate::acl::Acls;
use crate::catalog::Catalog;
use crate::mirror::Mirror;
use crate::persistent::{Named, Same, differences};
use crate::quota::{QuotaEntity, Quotas, Rates};
use crate::registry::contents::{Registry, Subject};
use crate::registry::schema::{SchemaId, StoredSchema};
use crate::sql_view::SqlView;
use crate::table::Table;
use crate::user::User;
use crate::view::View;

/// `None` removes the name.
type Changes<T, K = String> = Vec<(K, Option<T>)>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Delta {
    pub(crate) version: CatalogVersion,
    last_view: ViewId,
    dropped: Vec<TableId>,
    /// `None` removes the view.
    views: Vec<(ViewId, Option<ViewDelta>)>,
}

#[derive(Serialize, Deserialize)]
struct ViewDelta {
    /// Without what the other fields change.
    view: View,
    acls: Option<Arc<Acls>>,
    users: Changes<Same<User>>,
    schemas: Changes<Changes<Same<Table>>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sql_views: Changes<Same<SqlView>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    registered: Changes<Same<StoredSchema>, SchemaId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    guids: Changes<SchemaId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    subjects: Changes<Same<Subject>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mirrors: Changes<Same<Mirror>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    quotas: Changes<Rates, QuotaEntity>,
}

impl Document for Delta {
    const MAGIC: &[u8; 8] = b"STOACHNG";
}

fn changes<K: Clone + Ord, T: Clone + PartialEq>(
    before: Option<&OrdMap<K, T>>,
    after: &OrdMap<K, T>,
) -> Changes<T, K> {
    let each = differences(before, Some(after)).into_iter();
    each.map(|(name, _, after)| (name.clone(), after.cloned())).collect()
}

fn apply<K: Clone + Ord, T: Clone>(map: &mut OrdMap<K, T>, changes: Changes<T, K>) {
    for (name, value) in changes {
        match value {
            Some(value) => map.insert(name, value),
            None => map.remove(&name),
        };
    }
}

impl Delta {
    /// The two have the same shards.
    pub(crate) fn between(before: &Catalog, after: &Catalog) -> Delta {
        let ids: BTreeSet<_> = before.views.keys().chain(after.views.keys()).collect();
        let views =
            ids.into_iter().filter_map(|id| match (before.views.get(id), after.views.get(id)) {
                (Some(before), Some(after)) if Arc::ptr_eq(before, after) => None,
                (before, after) => {
                    Some((*id, after.map(|after| ViewDelta::between(before, after))))
                }
            });
        Delta {
            version: after.version,
            last_view: after.last_view,
            dropped: after.dropped.clone(),
            views: views.collect(),
        }
    }

    pub(crate) fn apply_to(self, catalog: &mut Catalog) {
        catalog.forget_index();
        (catalog.version, catalog.last_view, catalog.dropped) =
            (self.version, self.last_view, self.dropped);
        for (id, delta) in self.views {
            let before = catalog.views.remove(&id);
            catalog.views.extend(delta.map(|delta| (id, Arc::new(delta.applied_to(before)))));
        }
    }
}

impl ViewDelta {
    fn between(before: Option<&Arc<View>>, after: &View) -> ViewDelta {
        let schemas =
            differences(before.map(|view| &view.schemas), Some(&after.schemas)).into_iter();
        let schemas = schemas
            .map(|(name, before, after)| (name.clone(), after.map(|after| changes(before, after))));
        let (registry, Registry { settings, last_id, .. }) =
            (before.map(|view| &view.registry), &after.registry);
        ViewDelta {
            view: View {
                acls: Arc::default(),
                users: Named::new(),
                schemas: Named::new(),
                sql_views: Named::new(),
                mirrors: Named::new(),
                quotas: Quotas::default(),
                registry: Registry {
                    settings: *settings,
                    last_id: *last_id,
                    ..Registry::default()
                },
                ..after.clone()
            },
            acls: before
                .is_none_or(|view| !Arc::ptr_eq(&view.acls, &after.acls))
                .then(|| after.acls.clone()),
            users: changes(before.map(|view| &view.users), &after.users),
            schemas: schemas.collect(),
            mirrors: changes(before.map(|view| &view.mirrors), &after.mirrors),
            quotas: changes(before.map(|view| &view.quotas.0), &after.quotas.0),
            sql_views: changes(before.map(|view| &view.sql_views), &after.sql_views),
            registered: changes(registry.map(|own| &own.schemas), &after.registry.schemas),
            guids: changes(registry.map(|own| &own.guids), &after.registry.guids),
            subjects: changes(registry.map(|own| &own.subjects), &after.registry.subjects),
        }
    }

    fn applied_to(self, before: Option<Arc<View>>) -> View {
        let mut view = self.view;
        if let Some(View { acls, users, schemas, sql_views, registry, mirrors, quotas, .. }) =
            before.map(Arc::unwrap_or_clone)
        {
            (view.acls, view.users, view.schemas, view.sql_views) =
                (acls, users, schemas, sql_views);
            (view.mirrors, view.quotas) = (mirrors, quotas);
            view.registry = Registry {
                settings: view.registry.settings,
                last_id: view.registry.last_id,
                ..registry
            };
        }
        view.acls = self.acls.unwrap_or(view.acls);
        apply(&mut view.users, self.users);
        apply(&mut view.mirrors, self.mirrors);
        apply(&mut view.quotas.0, self.quotas);
        apply(&mut view.sql_views, self.sql_views);
        apply(&mut view.registry.schemas, self.registered);
        apply(&mut view.registry.guids, self.guids);
        apply(&mut view.registry.subjects, self.subjects);
        for (name, tables) in self.schemas {
            match tables {
                Some(tables) => apply(view.schemas.entry(name).or_default(), tables),
                None => drop(view.schemas.remove(&name)),
            }
        }
        view
    }
}
