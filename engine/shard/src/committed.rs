//! The offsets that a group has committed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stoa_format::{Epoch, Offset, TablePartition};

pub type Offsets = BTreeMap<TablePartition, Committed>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    pub offset: Offset,
    pub epoch: Epoch,
    pub metadata: String,
}
