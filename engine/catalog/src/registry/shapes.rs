//! Parses stored schemas when they are needed. That can take a second, so the results are kept.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};
use stoa_schemas::{Import, Parsed, SchemaFormat, Shape, Source};

use crate::registry::contents::Registry;
use crate::registry::error::RegistryError;
use crate::registry::schema::{SchemaContent, SchemaId, StoredSchema};

const CACHE_BYTES: u64 = 32 << 20;
/// For all that one schema refers to, directly or not.
const MAX_IMPORTS: usize = 200;
const MAX_IMPORTED_BYTES: usize = 4 << 20;
const MAX_IMPORT_DEPTH: usize = 32;

#[derive(Clone, Default)]
struct BySize;

impl Weighter<String, Arc<Shape>> for BySize {
    fn weight(&self, _: &String, shape: &Arc<Shape>) -> u64 {
        (256 + shape.size_bytes() as u64).min(CACHE_BYTES / 4)
    }
}

/// By digest. A digest decides its shape, so all views and all catalogs can share them.
static SHAPES: LazyLock<Cache<String, Arc<Shape>, BySize>> = LazyLock::new(|| {
    let mut options = OptionsBuilder::new();
    let options =
        options.shards(1).estimated_items_capacity(1024).weight_capacity(CACHE_BYTES).build();
    Cache::with_options(
        options.expect("they are valid"),
        BySize,
        Default::default(),
        Default::default(),
    )
});

impl StoredSchema {
    /// `None` if [`Registry::shape`] would have to parse it.
    pub fn ready_shape(&self) -> Option<Arc<Shape>> {
        SHAPES.get(&self.digest)
    }
}

#[derive(Default)]
struct Gathered<'a> {
    imports: Vec<Import>,
    seen: HashMap<&'a str, SchemaId>,
}

impl Registry {
    /// It may block.
    pub fn shape(&self, schema: &StoredSchema) -> Result<Arc<Shape>, RegistryError> {
        SHAPES.get_or_insert_with(&schema.digest, || Ok(self.parse(schema)?.shape.into()))
    }

    /// For Protobuf, the file's descriptor in Base64. It blocks.
    pub fn serialized(&self, schema: &StoredSchema) -> Result<Option<String>, RegistryError> {
        Ok(self.parse(schema)?.serialized())
    }

    pub(super) fn parse(&self, schema: &StoredSchema) -> Result<Parsed, RegistryError> {
        self.parse_content(&schema.content, &schema.imports)
    }

    /// `imports` are the schemas of its references.
    pub(super) fn parse_content(
        &self,
        content: &SchemaContent,
        imports: &[SchemaId],
    ) -> Result<Parsed, RegistryError> {
        let mut gathered = Gathered::default();
        self.gather(content, imports, 0, &mut gathered).map_err(RegistryError::InvalidSchema)?;
        if gathered.imports.iter().map(|import| import.text.len()).sum::<usize>()
            > MAX_IMPORTED_BYTES
        {
            let cause = format!("what it refers to has more than {} MiB", MAX_IMPORTED_BYTES >> 20);
            return Err(RegistryError::InvalidSchema(cause));
        }
        let (format, text) = (content.format, content.text.clone());
        Parsed::new(&Source { format, text, imports: gathered.imports })
            .map_err(RegistryError::InvalidSchema)
    }

    /// Where two references have one name, the one that is met first stands.
    fn gather<'a>(
        &'a self,
        content: &'a SchemaContent,
        imports: &[SchemaId],
        depth: usize,
        gathered: &mut Gathered<'a>,
    ) -> Result<(), String> {
        for (reference, id) in content.references.iter().zip(imports) {
            let imported = &self.schemas[id];
            // Avro's schemas name themselves, and each may be there only once.
            let is_repeated =
                content.format == SchemaFormat::Avro && gathered.seen.values().any(|own| own == id);
            if is_repeated || gathered.seen.contains_key(&*reference.name) {
                continue;
            }
            gathered.seen.insert(&reference.name, *id);
            if depth == MAX_IMPORT_DEPTH || gathered.seen.len() > MAX_IMPORTS {
                return Err(format!(
                    "references can reach {MAX_IMPORTS} schemas, and go {MAX_IMPORT_DEPTH} deep"
                ));
            }
            if imported.content.format != content.format {
                return Err(format!(
                    "its reference {:?} is {}",
                    reference.name, imported.content.format
                ));
            }
            self.gather(&imported.content, &imported.imports, depth + 1, gathered)?;
            gathered
                .imports
                .push(Import { name: reference.name.clone(), text: imported.content.text.clone() });
        }
        Ok(())
    }
}
