//! Creating and ending mirrors, and following what their sources have.
//!
//! Each method that follows a source makes all of its change or none, so that a caller can go on after an error.

use std::collections::BTreeSet;
use std::sync::Arc;

use stoa_format::{Nonce, TableId, ViewId};
use stoa_io::Clock;

use crate::acl::Acl;
use crate::catalog::Catalog;
use crate::error::CatalogError;
use crate::mirror::{Mirror, MirrorSource, MirroredTopic, SourceTopic};
use crate::names::TableName;
use crate::persistent::Same;
use crate::settings::SettingChange;
use crate::table::Table;
use crate::view::View;

/// In one view, with those that have been promoted.
const MAX_MIRRORS: usize = 100;

impl View {
    pub fn mirrors(&self) -> impl Iterator<Item = &Arc<Mirror>> {
        self.mirrors.values().map(|mirror| &mirror.0)
    }

    pub fn mirror(&self, name: &str) -> Result<&Arc<Mirror>, CatalogError> {
        let found = self.mirrors.get(name).map(|mirror| &mirror.0);
        found.ok_or_else(|| CatalogError::UnknownMirror(name.chars().take(250).collect()))
    }

    /// The mirror as it is now, unless it has been promoted or deleted.
    pub fn copying(&self, mirror: &Mirror) -> Result<&Arc<Mirror>, CatalogError> {
        let found = Some(self.mirror(&mirror.name)?)
            .filter(|now| now.id == mirror.id && now.promoted.is_none());
        found.ok_or_else(|| {
            CatalogError::Refused(format!("mirror {:?} has already been promoted", mirror.name))
        })
    }

    pub fn topics_of(&self, mirror: &Mirror) -> impl Iterator<Item = &Arc<Table>> + use<'_> {
        let id = mirror.id;
        self.topics().filter(move |topic| topic.mirrored().is_some_and(|own| own.mirror == id))
    }

    /// A schema that was registered here could get an ID that the source gives to another.
    pub fn check_takes_schemas(&self) -> Result<(), CatalogError> {
        match self
            .mirrors()
            .find(|mirror| mirror.promoted.is_none() && mirror.source.registry.is_some())
        {
            Some(mirror) => Err(CatalogError::Refused(format!(
                "mirror {:?} copies another registry into this one. Register the schema there, or promote the mirror first",
                mirror.name
            ))),
            None => Ok(()),
        }
    }
}

impl Catalog {
    pub fn create_mirror(
        &mut self,
        view: ViewId,
        name: &str,
        source: MirrorSource,
        cluster_id: Option<String>,
        clock: &dyn Clock,
    ) -> Result<Arc<Mirror>, CatalogError> {
        let rule = "a mirror's has 1 to 249 ASCII letters, digits, '.', '_' and '-'";
        TableName::check_topic(name).map_err(|_| CatalogError::invalid_name(name, rule))?;
        let mirrors = &mut self.view_mut(view)?.mirrors;
        if mirrors.contains_key(name) {
            return Err(CatalogError::Exists(format!("mirror {name:?}")));
        }
        if mirrors.len() >= MAX_MIRRORS {
            return Err(CatalogError::Limit { what: "mirrors in a view", limit: MAX_MIRRORS });
        }
        let (id, name) = (Nonce::new(clock), name.to_owned());
        let mirror = Arc::new(Mirror {
            id,
            name,
            source,
            cluster_id,
            promoted: None,
            acls: BTreeSet::new(),
        });
        mirrors.insert(mirror.name.clone(), Same(mirror.clone()));
        Ok(mirror)
    }

    /// Makes its topics ordinary ones.
    pub fn promote_mirror(&mut self, view: ViewId, mirror: &Mirror) -> Result<(), CatalogError> {
        let mut ended = Mirror::clone(self.view(view)?.copying(mirror)?);
        let view = self.view_mut(view)?;
        let names = Vec::from_iter(view.topics_of(mirror).map(|topic| topic.name.clone()));
        for name in &names {
            view.table_mut(name)?.mirrored = None;
        }
        ended.promoted = Some(names.into_iter().map(|name| name.table).collect());
        (ended.source.properties, ended.acls) = Default::default();
        view.mirrors.insert(ended.name.clone(), Same(ended.into()));
        Ok(())
    }

    /// Its topics stay, as ordinary ones.
    pub fn delete_mirror(&mut self, view: ViewId, name: &str) -> Result<(), CatalogError> {
        let mirror = self.view(view)?.mirror(name)?.clone();
        if mirror.promoted.is_none() {
            self.promote_mirror(view, &mirror)?;
        }
        self.view_mut(view)?.mirrors.remove(name);
        Ok(())
    }

    /// Makes the topic, or gives it what has changed at the source.
    pub fn follow_topic(
        &mut self,
        view: ViewId,
        mirror: &Mirror,
        name: &str,
        source: &SourceTopic,
        clock: &dyn Clock,
    ) -> Result<(), CatalogError> {
        let current = self.view(view)?.clone();
        current.copying(mirror)?;
        if let Ok(topic) = current.topic(name) {
            let own = topic.mirrored().filter(|own| own.mirror == mirror.id).ok_or_else(|| {
                CatalogError::Refused(match current.mirrors().find(|other| topic.mirrored().is_some_and(|own| own.mirror == other.id)) {
                    Some(other) => format!("mirror {:?} copies a topic of this name. Leave it out with --topics", other.name),
                    None => "another topic here has its name. Delete that, or leave this one out with --topics".into(),
                })
            })?;
            let known = &own.source;
            if own.stopped.is_some() || known == source {
                return Ok(());
            }
            if known.id.zip(source.id).is_some_and(|(known, found)| known != found) {
                return self
                    .stop_topic(topic.id, "the source's topic has been deleted and made again");
            }
            let changed = source
                .settings
                .iter()
                .filter(|(key, value)| known.settings.get(*key) != Some(value));
            let mut change: SettingChange = changed.collect();
            let removed = known.settings.keys().filter(|key| !source.settings.contains_key(*key));
            change.values.extend(removed.map(|key| (key.clone(), None)));
            let settings = topic.settings.changed(&change, &current.settings)?;
            // A broker that is behind may report fewer.
            if source.partitions as usize > topic.partition_count() {
                self.add_partitions(topic, source.partitions)?;
            }
            self.view_mut(view)?.table_mut(&topic.name)?.settings = settings;
        } else {
            self.create_topic(
                view,
                name,
                Some(source.partitions),
                &source.settings.iter().collect(),
                clock,
            )?;
        }
        let topic = self.view_mut(view)?.table_mut(&TableName::topic(name))?;
        let id = source.id.or(topic.mirrored().and_then(|own| own.source.id));
        let source = SourceTopic { id, ..source.clone() };
        topic.mirrored = Some(Arc::new(MirroredTopic { mirror: mirror.id, source, stopped: None }));
        Ok(())
    }

    /// Has nothing more copied into a mirrored topic.
    pub fn stop_topic(&mut self, topic: TableId, cause: &str) -> Result<(), CatalogError> {
        let Some(topic) = self.table(topic).filter(|topic| topic.takes_copies()).cloned() else {
            return Ok(());
        };
        if let Some(own) = &mut self.view_mut(topic.view)?.table_mut(&topic.name)?.mirrored {
            Arc::make_mut(own).stopped = Some(cause.to_owned());
        }
        Ok(())
    }

    /// Adds and removes the ACLs that the source has added and removed.
    pub fn follow_acls(
        &mut self,
        view: ViewId,
        mirror: &Mirror,
        source: &BTreeSet<Acl>,
    ) -> Result<(), CatalogError> {
        let mut mirror = Mirror::clone(self.view(view)?.copying(mirror)?);
        if mirror.acls == *source {
            return Ok(());
        }
        let mut acls = crate::acl::Acls::clone(&self.view(view)?.acls);
        acls.remove(|acl| mirror.acls.contains(acl) && !source.contains(acl));
        source.difference(&mirror.acls).try_for_each(|acl| acls.add(acl.clone()))?;
        mirror.acls = source.clone();
        let view = self.view_mut(view)?;
        view.acls = acls.into();
        view.mirrors.insert(mirror.name.clone(), Same(mirror.into()));
        Ok(())
    }
}
