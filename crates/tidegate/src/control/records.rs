//! Client records: a lasting one for each client, and a temporary one that may lie over it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::rules::{Attribute, RuleSet, nearest};
use tidegate_core::{ClientId, Timestamp};

use super::edit::Change;
use super::entry::{Body, Key, Kind, Value};
use super::table::SHARDS;
use super::{
    ClientRecord, Control, ControlError, check_attribute, check_duration, check_text, spelling,
};
use crate::Limiter;

/// A record to store.
#[derive(Clone, Debug, PartialEq)]
pub struct NewRecord {
    /// The attribute that names the client.
    pub attribute: Attribute,
    /// The digest of that attribute's value.
    pub client: ClientId,
    /// What is known of the client.
    pub record: ClientRecord,
    /// How long it lies over the lasting record; `None` replaces that one.
    pub lasts: Option<Duration>,
}

/// A record in force.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// The attribute that names the client.
    pub attribute: Arc<Attribute>,
    /// The digest of that attribute's value.
    pub client: ClientId,
    /// What is known of the client.
    pub record: Arc<ClientRecord>,
    /// When it ends, if it is temporary.
    pub until: Option<Timestamp>,
}

impl NewRecord {
    /// Refuses a record that could not mean what its writer intends, and fits its limits to
    /// their rules: `1000/day` is a quota under a quota rule.
    pub fn checked(mut self, limiter: &Limiter) -> Result<Self, ControlError> {
        let invalid = |reason: String| Err(ControlError::Invalid(reason));
        check_attribute(&self.attribute, &[])?;
        let ClientRecord { tier, limits, label, account, anchor_day, home } = &mut self.record;
        for (field, text) in
            [("tier", tier), ("label", label), ("account", account), ("home", home)]
        {
            check_text(field, text.as_deref())?;
        }
        if let Some(day) = anchor_day.filter(|day| !(1..=31).contains(day)) {
            return invalid(format!("`anchor_day` is a day of the month, from 1 to 31, not {day}"));
        }
        let is_region = |name: &str| limiter.with_settings(|it| it.regions.contains_key(name));
        if let Some(home) = home.as_deref().filter(|home| !is_region(home)) {
            return invalid(format!("`home` names `{home}`, which is not a region"));
        }
        for (name, allowance) in limits {
            let rules = limiter.rules();
            let Some(position) = rules.position(name) else {
                let near = nearest(name, rules.rules().iter().map(|rule| rule.name.as_str()));
                let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
                return invalid(format!("`limits` names `{name}`, which is not a rule{hint}"));
            };
            match rules.rules()[position].adapt(*allowance) {
                Ok(adapted) => *allowance = adapted,
                Err(error) => return invalid(format!("the limit for `{name}`: {error}")),
            }
        }
        self.lasts.map(check_duration).transpose()?;
        Ok(self)
    }
}

/// Looks at each name once, because an import repeats a few of them millions of times.
fn check_spelling(records: &[NewRecord], rules: &RuleSet) -> Result<(), ControlError> {
    let (mut attributes, mut tiers) = (BTreeSet::new(), BTreeSet::new());
    for new in records {
        attributes.insert(&new.attribute);
        tiers.extend(new.record.tier.as_deref());
    }
    attributes.into_iter().try_for_each(|it| spelling::check_attribute(it, rules))?;
    tiers.into_iter().try_for_each(|it| spelling::check_tier(it, rules))
}

fn keys_of(client: ClientId) -> [Key; 2] {
    [Kind::Lasting, Kind::Temporary].map(|kind| Key::new(kind, client))
}

fn record_in(body: &Body) -> Option<Arc<ClientRecord>> {
    let Value::Record(_, record) = &body.value else { return None };
    Some(Arc::clone(record))
}

impl Control {
    /// Whether any client may have a record.
    #[inline]
    pub(crate) fn has_records(&self) -> bool {
        self.replica.table.values(Kind::Lasting) + self.replica.table.values(Kind::Temporary) > 0
    }

    /// The attributes that records name their clients by, in alphabetical order.
    #[inline]
    pub fn record_attributes(&self) -> impl Deref<Target = Arc<Vec<Attribute>>> + use<> {
        self.replica.table.record_attributes.load()
    }

    /// The client's record, with any temporary one laid over it.
    #[inline]
    pub fn record(&self, client: ClientId, now: Timestamp) -> Option<Arc<ClientRecord>> {
        let (table, now) = (&self.replica.table, self.replica.time.of_local(now));
        let rules = || Some(self.replica.limiter()?.rules());
        match keys_of(client).map(|key| table.read(key, now, record_in)) {
            [Some(lasting), Some(temporary)] => Some(Arc::new(lasting.under(&temporary, rules))),
            [lasting, temporary] => lasting.or(temporary),
        }
    }

    /// The client's lasting record and its temporary one, as far as it has them.
    pub fn records_of(&self, client: ClientId) -> Vec<StoredRecord> {
        let (table, now) = (&self.replica.table, self.replica.now());
        let read = |key: Key| table.read(key, now, |body| self.stored(key, body));
        keys_of(client).into_iter().filter_map(read).collect()
    }

    /// How many parts [`records`](Self::records) has.
    pub const RECORD_PARTS: usize = SHARDS;

    /// One part of all the records. A client's records are always in the same part.
    pub fn records(&self, part: usize) -> Vec<StoredRecord> {
        self.records_where(part % SHARDS, |_| true)
    }

    /// The clients whose record has this label. It reads them all.
    pub fn labelled(&self, label: &str) -> Vec<StoredRecord> {
        let has_label = |record: &ClientRecord| record.label.as_deref() == Some(label);
        (0..SHARDS).flat_map(|shard| self.records_where(shard, has_label)).collect()
    }

    fn records_where(
        &self,
        shard: usize,
        wanted: impl Fn(&ClientRecord) -> bool,
    ) -> Vec<StoredRecord> {
        let (now, mut found) = (self.replica.now(), Vec::new());
        for kind in [Kind::Lasting, Kind::Temporary] {
            self.replica.table.scan(kind, shard, |client, entry| {
                let body = &entry.body;
                if body.is_live(now)
                    && matches!(&body.value, Value::Record(_, record) if wanted(record))
                {
                    found.extend(self.stored(Key::new(kind, client), body));
                }
            });
        }
        found
    }

    fn stored(&self, key: Key, body: &Body) -> Option<StoredRecord> {
        let Value::Record(attribute, record) = &body.value else { return None };
        Some(StoredRecord {
            attribute: Arc::clone(attribute),
            client: key.id,
            record: Arc::clone(record),
            until: (key.kind == Kind::Temporary).then(|| self.replica.time.to_local(body.ends)),
        })
    }

    /// Stores records on every node. Of two for one client, the later is kept. If any is invalid,
    /// none is stored.
    pub async fn put_records(&self, records: Vec<NewRecord>) -> Result<(), ControlError> {
        let edit = self.replica.edit().await?;
        let (limiter, mut in_use) = (self.replica.limiter(), Vec::clone(&self.record_attributes()));
        if let Some(limiter) = &limiter {
            check_spelling(&records, &limiter.rules())?;
        }
        // In order of key, so that every node's data folder takes an import a page at a time.
        let mut changes = BTreeMap::new();
        for new in records {
            let NewRecord { attribute, client, record, lasts } = match &limiter {
                Some(limiter) => new.checked(limiter)?,
                None => new,
            };
            if !in_use.contains(&attribute) {
                check_attribute(&attribute, &in_use)?;
                in_use.push(attribute.clone());
            }
            let key = keys_of(client)[usize::from(lasts.is_some())];
            let value = Value::Record(Arc::new(attribute), Arc::new(record));
            changes.insert(key, Change { key, value, lasts });
        }
        edit.commit(changes.into_values().collect()).await
    }

    /// Deletes both of a client's records, and says whether it had either.
    pub async fn delete_records(&self, client: ClientId) -> Result<bool, ControlError> {
        Ok(self.replica.edit().await?.delete(&keys_of(client)).await? > 0)
    }

    /// Deletes a client's temporary record, and says whether it had one.
    pub async fn delete_temporary_record(&self, client: ClientId) -> Result<bool, ControlError> {
        Ok(self.replica.edit().await?.delete(&[Key::new(Kind::Temporary, client)]).await? > 0)
    }
}
