//! An API server that is short of capacity: it turns requests away, and is slow with the rest.

use std::time::Duration;

use tokio::time::Instant;

pub const TOO_MANY_REQUESTS: &str = "the API answered 429 Too Many Requests";

/// A spell of throttling turns every request away at first, and then delays each one, both ways.
const REJECTING: Duration = Duration::from_secs(4);
const SLOW: Duration = Duration::from_secs(12);
const DELAY: Duration = Duration::from_millis(800);

#[derive(Default)]
pub struct ApiLoad {
    /// One request in so many, read or write, is turned away. At zero, none is.
    pub rejects_one_in: u64,
    pub throttled_since: Option<Instant>,
    requests: u64,
}

impl ApiLoad {
    /// How long a request takes each way beyond the usual, unless it is turned away.
    pub fn admit(&mut self, now: Instant) -> Option<Duration> {
        self.requests += 1;
        // Scattered, so that an attempt of several requests does not fail at the same one for ever.
        let mixed = self.requests.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let dice = (mixed ^ (mixed >> 32)).wrapping_mul(0xda94_2042_e4dd_58b5) >> 32;
        match self.throttled_since.map(|since| now - since) {
            _ if dice.checked_rem(self.rejects_one_in) == Some(0) => None,
            Some(age) if age < REJECTING => None,
            Some(age) if age < REJECTING + SLOW => Some(DELAY),
            _ => Some(Duration::ZERO),
        }
    }
}
