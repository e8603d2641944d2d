//! `DECLARE`, `FETCH` and `MOVE`. A cursor is a portal that SQL reads.

use crate::connection::Connection;
use crate::error::{Error, UNSUPPORTED};
use crate::rows::{Sending, Sent};
use crate::statement::{Cursor, Portal, Progress, is_binary};

impl Connection {
    /// Gives the command's tag, like the next.
    pub(crate) async fn declare(
        &mut self,
        portal: &mut Portal,
        name: &str,
        is_binary: bool,
    ) -> Result<String, Error> {
        let (statement, parameters) =
            (portal.statement.clone(), std::mem::take(&mut portal.parameters));
        let (_, columns) =
            self.examine(&statement, parameters.iter().map(|own| own.type_oid).collect()).await?;
        columns.ok_or_else(|| Error::new("42P11", "a cursor is for a query, not for a change"))?;
        let cursor =
            Some(Cursor { unread_since: Some(self.transaction.version()), is_held: false });
        let mut portal = Portal { cursor, ..Portal::new(statement, parameters, vec![is_binary]) };
        self.send_rows(&mut portal, Some(0), Sending::Nothing).await?;
        self.add_portal(name.to_owned(), portal).map(|()| "DECLARE CURSOR".into())
    }

    pub(crate) async fn fetch(
        &mut self,
        command: &Portal,
        name: &str,
        count: Option<u64>,
        is_move: bool,
    ) -> Result<String, Error> {
        let (formats, mut portal) = (self.formats_of(command), self.take_portal(name)?);
        let cursor = portal
            .cursor
            .as_mut()
            .ok_or_else(|| Error::new("55000", format!("{name:?} is not a cursor")))?;
        let (unread_since, differs) = (cursor.unread_since.take(), |at| {
            is_binary(&formats, at) != is_binary(&portal.formats, at)
        });
        // A worker has encoded the rows already, so it must start again.
        if !is_move && (0..formats.len().max(portal.formats.len())).any(differs) {
            if unread_since != Some(self.transaction.version()) {
                return Err(Error::new(
                    UNSUPPORTED,
                    "a cursor can change its format only straight after its DECLARE",
                ));
            }
            (portal.formats, portal.progress) = (formats, Progress::New);
        }
        let sent = self
            .send_rows(&mut portal, count, if is_move { Sending::Nothing } else { Sending::Rows })
            .await?;
        self.portals.insert(name.to_owned(), portal);
        Ok(match sent {
            Sent::Some(count) | Sent::All(count) => {
                format!("{} {count}", if is_move { "MOVE" } else { "FETCH" })
            }
            Sent::Change(tag) => tag,
        })
    }
}
