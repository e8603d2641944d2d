//! Rights on a registry's subjects. Unless an ACL names it, `orders-value` or `orders-key` has the rights
//! of the topic `orders`.

use crate::permission::{Denied, Operation, Resource};
use crate::registry::schema::SchemaId;
use crate::rights::Rights;

impl Rights<'_> {
    pub fn check_subject(&self, operation: Operation, subject: &str) -> Result<(), Denied> {
        let topic = subject.strip_suffix("-value").or(subject.strip_suffix("-key"));
        let may = |operation| self.verdict(operation, Resource::Subject, subject);
        // A producer looks its schema up.
        let reads_to_write =
            |write: Option<bool>| operation == Operation::Read && write == Some(true);
        let is_allowed = match (may(operation), topic) {
            (Some(verdict), _) => verdict,
            _ if reads_to_write(may(Operation::Write)) => true,
            (None, Some(topic)) => {
                self.may(operation, Resource::Topic, topic)
                    || reads_to_write(self.verdict(Operation::Write, Resource::Topic, topic))
            }
            (None, None) => !self.principal.login_required,
        };
        is_allowed.then_some(()).ok_or_else(|| self.denied(operation, Resource::Subject, subject))
    }

    /// It may if it may read a subject that has the schema, or one whose schemas refer to it.
    pub fn may_read_schema(&self, id: SchemaId) -> bool {
        let is_readable = |subject: &str| self.check_subject(Operation::Read, subject).is_ok();
        self.blanket.unwrap_or_else(|| self.view.registry.is_reached_from(is_readable, id))
    }
}
