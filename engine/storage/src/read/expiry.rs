//! Tells whether retention would remove an event of a partition, without removing it.

use std::ops::ControlFlow;

use stoa_io::StorageError;

use crate::read::partition::PartitionReader;

impl PartitionReader {
    /// The setting that would remove the reader's first event, if one would. It blocks.
    pub fn expiring_setting(&self, now_ms: i64) -> Result<Option<&'static str>, StorageError> {
        let (settings, mut oldest) = (&self.table.settings, Vec::new());
        if settings.retention_ms.is_none() && settings.retention_bytes.is_none() {
            return Ok(None);
        }
        self.read(|events, row| {
            oldest.push((events.offset(row), events.broker_ms(row)));
            if oldest.len() < 2 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        // The newest event stays in any case.
        let [(_, first_ms), (second, _)] = oldest[..] else { return Ok(None) };
        if settings.retention_ms.is_some_and(|limit_ms| first_ms < now_ms.saturating_sub(limit_ms))
        {
            return Ok(Some("retention.ms"));
        }
        let Some(limit_bytes) = settings.retention_bytes else { return Ok(None) };
        let mut later_bytes = 0;
        self.walk(|range| {
            let extent = range.extent();
            later_bytes += if second < extent.end {
                extent.bytes_from(second, extent.event_bytes) as u64
            } else {
                0
            };
            Ok(if later_bytes < limit_bytes {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok((later_bytes >= limit_bytes).then_some("retention.bytes"))
    }
}
