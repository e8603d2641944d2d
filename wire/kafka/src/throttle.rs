//! Holds a connection to its quotas, as Kafka does: the answer goes out at once and says how long to
//! wait, and nothing more is read from the client until then.

use std::time::Duration;

use stoa_engine::access::Principal;
use stoa_engine::quota::Direction;
use tokio::time::Instant;

use crate::broker::Broker;
use crate::socket::Socket;

/// How soon a waiting connection learns that its quota has been raised, or that its client has gone.
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Throttle {
    client_id: String,
    direction: Direction,
    time: Duration,
    began: Instant,
}

impl Throttle {
    /// Counts a request's bytes. `None` if the client need not wait.
    pub(crate) fn after(
        broker: &Broker,
        principal: &Principal,
        client_id: &[u8],
        direction: Direction,
        bytes: usize,
    ) -> Option<Throttle> {
        let (view, client_id) = (broker.view(), String::from_utf8_lossy(client_id));
        let time = broker.engine.throttle(&view, principal, Some(&client_id), direction, bytes);
        (!time.is_zero()).then(|| Throttle {
            client_id: client_id.into_owned(),
            direction,
            time,
            began: Instant::now(),
        })
    }

    pub(crate) fn time_ms(&self) -> i32 {
        self.time.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX)
    }

    pub(crate) async fn wait(self, broker: &Broker, principal: &Principal, socket: &Socket) {
        while let Some(left) = self.time.checked_sub(self.began.elapsed()) {
            tokio::time::sleep(left.min(CHECK_EVERY)).await;
            let owed = broker.engine.throttle(
                &broker.view(),
                principal,
                Some(&self.client_id),
                self.direction,
                0,
            );
            if owed.is_zero() || socket.is_closed().await {
                break;
            }
        }
    }
}
