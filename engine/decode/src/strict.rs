//! Tells beforehand whether a strict expansion would refuse an event.

use stoa_catalog::{Catalog, NewFields, Table};

use crate::event::Incoming;
use crate::expander::Expander;

/// For a client whose events go to several shards, and must all be stored or none.
#[derive(Debug)]
pub struct StrictCheck(Expander);

impl StrictCheck {
    /// `None` if the topic has no strict expansion. It must be of `catalog`.
    pub fn new(catalog: &Catalog, topic: &Table) -> Option<StrictCheck> {
        let (rule, target) =
            catalog.expansion_of(topic).filter(|(_, target)| target.filling().options.is_strict)?;
        Some(StrictCheck(Expander::new(catalog, topic, (rule, target))))
    }

    /// The `_error` that an event would get. It may block.
    pub fn error_of(
        &mut self,
        key: Option<&[u8]>,
        value: &[u8],
        headers: &[(&[u8], Option<&[u8]>)],
        producer_ms: i64,
    ) -> Option<String> {
        let mut event = Incoming::new(value).with_headers(headers);
        (event.key, event.producer_ms) = (key, producer_ms);
        self.0.push(&event);
        if self.0.is_full() {
            self.0.finish();
        }
        self.0.take_error()
    }

    /// If the expansion also evolves: the fields that it must have first. Shards would each pick a type
    /// for their own events, and refuse the others'.
    pub fn new_fields(mut self) -> Option<NewFields> {
        self.0.take_new_fields()
    }
}
