use super::LeaseRequest;
use crate::time::Timestamp;

/// Units leased out and not yet accounted for: those granted in the counter's own second, in the
/// second before, and in the one before that. Older ones have lapsed, as a dead node's must.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held(pub [u64; 3]);

impl Held {
    /// All units that are out.
    #[inline]
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Follows the counter from one time to another. A clock that went back forgets every lease.
    #[inline]
    pub(super) fn advance(&mut self, from: Timestamp, to: Timestamp) {
        if self.total() == 0 {
            return;
        }
        let [newest, middle, _] = self.0;
        self.0 = match to.as_secs().checked_sub(from.as_secs()) {
            Some(0) => self.0,
            Some(1) => [0, newest, middle],
            Some(2) => [0, 0, newest],
            _ => [0; 3],
        };
    }

    /// Leases half of what is left of the budget. Nodes that keep asking thereby settle on equal
    /// parts, without anyone knowing how many they are.
    pub(super) fn grant(&mut self, request: LeaseRequest, balance: i64) -> u64 {
        let half_balance = balance.max(0) as u64 / 2;
        let budget = half_balance.max(request.floor).min(request.ceiling);
        let granted = budget.saturating_sub(self.total()).div_ceil(2).min(request.want);
        self.0[0] += granted;
        granted
    }

    /// Closes a lease, and says how much of it had not lapsed.
    pub(super) fn close(&mut self, granted: u64, granted_at: Timestamp, at: Timestamp) -> u64 {
        let age = at.as_secs().checked_sub(granted_at.as_secs());
        let Some(units) = age.and_then(|age| self.0.get_mut(usize::try_from(age).ok()?)) else {
            return 0;
        };
        let closed = granted.min(*units);
        *units -= closed;
        closed
    }

    #[inline]
    pub(super) fn lapses_at(&self, at: Timestamp) -> Timestamp {
        match self.total() {
            0 => Timestamp::EPOCH,
            _ => Timestamp::from_secs(at.as_secs() + self.0.len() as u64),
        }
    }
}
