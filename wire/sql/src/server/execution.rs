//! Takes a statement from its arrival to its end: its turn, its time limit and its commit.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use crate::encoding::Chunk;
use crate::error::SqlError;
use crate::messages::{Outcome, Statement};
use crate::postgres::request::Ending;
use crate::server::changes::Begun;
use crate::server::conversation::{Conversation, Input, Shared, Step};
use crate::server::output::{Ended, Event};
use crate::server::running::{Registered, Running};
use crate::server::turns::TRIAL_TIME;
use crate::session::Session;

/// A result that is larger is not that of a short statement.
const TRIAL_BYTES: usize = 1 << 20;

type Uncommitted = (Outcome, Option<Begun>);

pub(super) enum Source {
    Parameters(Vec<Chunk>),
    /// It may be of any size, so the time limit is for each step of it.
    Upload(Input),
}

pub(super) struct Execution {
    pub(super) shared: Arc<Shared>,
    pub(super) statement: Statement,
    pub(super) session: Session,
    pub(super) events: mpsc::Sender<Event>,
}

fn replay(parameters: &[Chunk]) -> Input {
    futures::stream::iter(Vec::from(parameters)).map(Ok).boxed()
}

impl Execution {
    pub(super) async fn run(
        self,
        registered: Registered,
        source: Source,
    ) -> Result<Ended, SqlError> {
        let running = &registered.1;
        let (outcome, change) = tokio::select! {
            done = self.converse(running, source) => done?,
            cause = running.stopped() => return Err(cause),
        };
        let Some(change) = change else { return Ok(Ended { outcome, added_rows: 0 }) };
        let outcome = match (outcome, change.notice(&self.shared.engine)) {
            (outcome, None) => outcome,
            (Outcome::Postgres(ending), notice) => Outcome::Postgres(Ending { notice, ..ending }),
            (_, Some(notice)) => Outcome::Finished(vec![notice]),
        };
        // From here on nothing stops it, or the client would be told of a failure that was none.
        let commit =
            change.commit(self.shared.engine.clone(), running.principal.clone(), self.session);
        let added =
            tokio::spawn(commit).await.map_err(|error| SqlError::Internal(error.to_string()))?;
        Ok(Ended { outcome, added_rows: added? })
    }

    async fn converse(
        &self,
        running: &Arc<Running>,
        source: Source,
    ) -> Result<Uncommitted, SqlError> {
        let (limit, turns) = (self.shared.timeout, &self.shared.turns);
        let (mut deadline, timed_out) = (Instant::now() + limit, |_| SqlError::TimedOut(limit));
        let (mut turn, is_upload) = (pin!(turns.turn()), matches!(source, Source::Upload(_)));
        let (_turn, input) = match source {
            Source::Upload(input) => (timeout_at(deadline, turn).await.map_err(timed_out)?, input),
            Source::Parameters(parameters) => {
                let wait = async {
                    let trial = tokio::select! {
                        biased;
                        turn = &mut turn => return Ok(Err(turn)),
                        trial = turns.trial() => trial,
                    };
                    let tried = self.trial(running, replay(&parameters)).await;
                    drop(trial);
                    match tried? {
                        Some((events, ended)) => self.send(events).await.map(|()| Ok(ended)),
                        None => Ok(Err(turn.await)),
                    }
                };
                match timeout_at(deadline, wait).await.map_err(timed_out)?? {
                    Ok(ended) => return Ok(ended),
                    Err(turn) => (turn, replay(&parameters)),
                }
            }
        };
        let mut conversation =
            timeout_at(deadline, self.start(running, input)).await.map_err(timed_out)??;
        let outcome = loop {
            let step = async {
                match conversation.next().await? {
                    Step::Event(event) => self.send([event]).await.map(|()| None),
                    Step::Progress => Ok(None),
                    Step::Done(outcome) => Ok(Some(outcome)),
                }
            };
            match timeout_at(deadline, step).await.map_err(timed_out).flatten().transpose() {
                Some(outcome) => break outcome,
                None if is_upload => deadline = Instant::now() + limit,
                None if Instant::now() > deadline => break Err(SqlError::TimedOut(limit)),
                None => {}
            }
        };
        let change = conversation.change.take();
        conversation.release();
        Ok((outcome?, change))
    }

    async fn start(&self, running: &Arc<Running>, input: Input) -> Result<Conversation, SqlError> {
        Conversation::start(self.shared.clone(), running.clone(), self.statement.clone(), input)
            .await
    }

    async fn send(&self, events: impl IntoIterator<Item = Event>) -> Result<(), SqlError> {
        for event in events {
            self.events.send(event).await.map_err(|_| SqlError::Cancelled)?;
        }
        Ok(())
    }

    /// The whole result, if the statement is short.
    async fn trial(
        &self,
        running: &Arc<Running>,
        input: Input,
    ) -> Result<Option<(Vec<Event>, Uncommitted)>, SqlError> {
        let (mut conversation, mut events, mut size_bytes) =
            (self.start(running, input).await?, Vec::new(), 0);
        let gather = async {
            while size_bytes <= TRIAL_BYTES {
                match conversation.next().await? {
                    Step::Event(event) => {
                        if let Event::Rows(chunk, _) = events.push_mut(event) {
                            size_bytes += chunk.header.len() + chunk.body.len();
                        }
                    }
                    Step::Progress => {}
                    Step::Done(outcome) => {
                        return Ok(Some((events, (outcome, conversation.change.take()))));
                    }
                }
            }
            Ok(None)
        };
        let tried = timeout(TRIAL_TIME, gather).await.unwrap_or(Ok(None));
        conversation.release();
        tried
    }
}
