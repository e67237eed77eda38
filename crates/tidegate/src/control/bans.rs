//! Clients that are refused outright, for a time.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::rules::{Attribute, Client};
use tidegate_core::{ClientId, Timestamp};

use super::edit::Change;
use super::entry::{Body, Key, Kind, Value};
use super::{Ban, Control, ControlError, check_attribute, check_duration, check_text, spelling};

/// A ban in force.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ActiveBan {
    /// Who is banned.
    pub client: ClientId,
    /// When the ban ends.
    pub until: Timestamp,
    /// Why.
    pub ban: Ban,
}

impl Control {
    /// Whether any client may be banned.
    #[inline]
    pub(crate) fn has_bans(&self) -> bool {
        self.replica.table.values(Kind::Ban) > 0
    }

    /// The attributes that operators have banned clients by, whether or not a rule counts by them.
    #[inline]
    pub fn ban_attributes(&self) -> impl Deref<Target = Arc<Vec<Attribute>>> + use<> {
        self.replica.table.ban_attributes.load()
    }

    /// When the client's ban ends, if it has one, and the rule whose denials earned it.
    #[inline]
    pub(crate) fn banned_until(
        &self,
        client: ClientId,
        now: Timestamp,
    ) -> Option<(Timestamp, Option<Box<str>>)> {
        let (table, time) = (&self.replica.table, &self.replica.time);
        table.read(Key::new(Kind::Ban, client), time.of_local(now), |body| {
            let Value::Ban(ban) = &body.value else { return None };
            Some((time.to_local(body.ends), ban.rule.clone()))
        })
    }

    /// Bans a client that `rule` has refused too often: here at once, and elsewhere within a second.
    pub(crate) fn ban_soon(&self, client: Client, until: Timestamp, rule: &str) {
        let (replica, key) = (&self.replica, Key::new(Kind::Ban, client.id));
        replica.sweep();
        let (now, ends) = (replica.now(), replica.time.of_local(until));
        let is_banned = replica.table.read(key, now, |_| Some(())).is_some();
        if !is_banned && replica.check_room(Kind::Ban, 1).is_ok() {
            let ban = Ban { address: client.address, rule: Some(rule.into()), ..Ban::default() };
            let (value, lasts) = (Value::Ban(Box::new(ban)), Some(ends.saturating_since(now)));
            replica.merge(key, replica.entry_at(Change { key, value, lasts }, now), None);
        }
    }

    /// Bans a client on every node.
    pub async fn ban(
        &self,
        client: ClientId,
        ban: Ban,
        lasts: Duration,
    ) -> Result<ActiveBan, ControlError> {
        check_duration(lasts)?;
        check_text("reason", ban.reason.as_deref())?;
        let edit = self.replica.edit().await?;
        if let Some(attribute) = &ban.attribute {
            check_attribute(attribute, &self.ban_attributes())?;
            if let Some(limiter) = self.replica.limiter() {
                spelling::check_attribute(attribute, &limiter.rules())?;
            }
        }
        let (key, value) = (Key::new(Kind::Ban, client), Value::Ban(Box::new(ban.clone())));
        let until = self.replica.time.to_local(self.replica.now()) + lasts;
        edit.commit(vec![Change { key, value, lasts: Some(lasts) }]).await?;
        Ok(self.ban_of(client).unwrap_or(ActiveBan { client, until, ban }))
    }

    /// Lifts the bans of these clients, and says how many had one.
    pub async fn lift_bans(&self, clients: &[ClientId]) -> Result<usize, ControlError> {
        let keys: Vec<_> = clients.iter().map(|client| Key::new(Kind::Ban, *client)).collect();
        self.replica.edit().await?.delete(&keys).await
    }

    /// The client's ban, if it has one.
    pub fn ban_of(&self, client: ClientId) -> Option<ActiveBan> {
        let (key, now) = (Key::new(Kind::Ban, client), self.replica.now());
        self.replica.table.read(key, now, |body| self.active_ban(client, body))
    }

    /// How many bans are in force, and the latest `count` of them. It reads them all.
    pub fn bans(&self, count: usize) -> (usize, Vec<ActiveBan>) {
        let (now, mut all) = (self.replica.now(), Vec::new());
        self.replica.table.scan_all(Kind::Ban, |client, entry| {
            if entry.body.is_live(now) {
                all.push((entry.stamp, client));
            }
        });
        all.sort_unstable();
        let latest = all.iter().rev().take(count).filter_map(|(_, client)| self.ban_of(*client));
        (all.len(), latest.collect())
    }

    fn active_ban(&self, client: ClientId, body: &Body) -> Option<ActiveBan> {
        let Value::Ban(ban) = &body.value else { return None };
        Some(ActiveBan {
            client,
            until: self.replica.time.to_local(body.ends),
            ban: Ban::clone(ban),
        })
    }
}
