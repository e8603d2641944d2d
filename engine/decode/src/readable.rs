//! The schemas that one principal may read.

use std::sync::Arc;

use stoa_catalog::{Principal, SchemaKey, View};
use stoa_schemas::Shape;

use crate::decoder::Schemas;

/// Any other is as if the registry did not have it.
#[derive(Clone, Debug)]
pub struct ReadableSchemas {
    view: Arc<View>,
    principal: Principal,
}

impl ReadableSchemas {
    pub fn new(view: Arc<View>, principal: Principal) -> ReadableSchemas {
        ReadableSchemas { view, principal }
    }
}

impl Schemas for ReadableSchemas {
    fn shape(&self, key: SchemaKey) -> Option<Arc<Shape>> {
        let schema = self.view.registry().schema(key).ok()?;
        self.view
            .rights(&self.principal)
            .may_read_schema(schema.id)
            .then(|| self.view.registry().shape(schema).ok())?
    }
}
