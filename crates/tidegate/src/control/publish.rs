//! Rules published through the store, their history, and the switches that override any rule.

use std::sync::Arc;
use std::time::Duration;

use tidegate_core::Timestamp;
use tidegate_core::rules::Rule;

use super::edit::Change;
use super::entry::{Key, Kind, Value};
use super::link::Link;
use super::replica::Replica;
use super::{Control, ControlError, Publication, Switch, check_duration, check_text};
use crate::Settings;

/// Versions that can be rolled back to. Every node holds them in memory.
const HISTORY: u64 = 50;

/// Several thousand rules.
const MAX_RULES_BYTES: usize = 1 << 20;

#[cfg(feature = "config")]
pub(super) fn parse_rules(text: &str, settings: &Settings) -> Result<Vec<Rule>, String> {
    crate::config::parse_rules(text, settings).map_err(|error| error.to_string())
}

#[cfg(not(feature = "config"))]
pub(super) fn parse_rules(_: &str, _: &Settings) -> Result<Vec<Rule>, String> {
    Err("published rules need the crate's `config` feature".into())
}

fn head() -> Key {
    Key::new(Kind::Rules, Default::default())
}

impl Replica {
    pub(super) fn published(&self) -> Option<(Timestamp, Arc<Publication>)> {
        let entry = self.table.get(head())?;
        let Value::Rules(publication) = &entry.body.value else { return None };
        Some((entry.stamp, Arc::clone(publication)))
    }

    /// The first store by name that answers. While the links are up, every region picks the same
    /// one, and so its compare-and-set holds worldwide.
    async fn arbiter(&self) -> Option<&Link> {
        let mut links: Vec<_> = self.links().iter().collect();
        links.sort_by_key(|link| &link.name);
        for link in links {
            if self.is_home(link) || link.pull(self).await.is_ok() {
                return Some(link);
            }
        }
        None
    }
}

impl Control {
    /// The latest published rules.
    pub fn published(&self) -> Option<Arc<Publication>> {
        self.replica.published().map(|(_, publication)| publication)
    }

    /// The versions that are kept, the last published first.
    pub fn history(&self) -> Vec<Arc<Publication>> {
        let mut versions = Vec::new();
        self.replica.table.scan_all(Kind::History, |_, entry| {
            if let Value::Rules(publication) = &entry.body.value {
                versions.push((entry.stamp, Arc::clone(publication)));
            }
        });
        versions
            .sort_by_key(|(stamp, publication)| std::cmp::Reverse((*stamp, publication.version)));
        versions.into_iter().map(|(_, publication)| publication).collect()
    }

    /// Publishes `text`, a file's `rules:` section, if the version in force is still `base`
    /// (0 before the first).
    pub async fn publish(
        &self,
        text: String,
        comment: Option<String>,
        base: u64,
    ) -> Result<Arc<Publication>, ControlError> {
        let replica = &self.replica;
        self.check_rules(&text).map_err(ControlError::Invalid)?;
        check_text("comment", comment.as_deref())?;

        let mut edit = replica.edit().await?;
        edit.link = replica.arbiter().await;
        let current = || replica.published().map(|(stamp, head)| (stamp, head.version));
        let (stamp, version) = current().unwrap_or_default();
        if version != base {
            return Err(ControlError::Conflict { current: version });
        }
        let (version, published_at) = (version + 1, replica.now().as_secs());
        let publication = Arc::new(Publication { version, text, comment, published_at });
        // Each store has places of its own, so two regions that are cut off both keep theirs.
        let store = edit.link.map_or("", |link| &link.name);
        let place = Key::named(Kind::History, &format!("{store} {}", version % HISTORY));
        let change =
            |key| Change { key, value: Value::Rules(Arc::clone(&publication)), lasts: None };
        if edit.commit_unless([head(), place].map(change).into(), Some(stamp)).await? {
            return Ok(publication);
        }
        self.refresh().await;
        Err(ControlError::Conflict { current: current().unwrap_or_default().1 })
    }

    fn check_rules(&self, text: &str) -> Result<(), String> {
        let settings = self.replica.limiter().map(|limiter| limiter.settings());
        let Some(settings) = settings.filter(|settings| settings.rules_from_store) else {
            return Err("the rules come from the file; to publish, set `rules_from: store`".into());
        };
        if text.len() > MAX_RULES_BYTES {
            return Err(format!("a rule set is at most {MAX_RULES_BYTES} bytes"));
        }
        let rules = parse_rules(text, &settings)?;
        settings.rule_set(Some(rules)).map(drop).map_err(|error| error.to_string())
    }

    /// The state that a rule has been switched to, and until when.
    #[inline]
    pub fn switch_until(&self, rule: &str, now: Timestamp) -> Option<(Switch, Timestamp)> {
        let (table, time) = (&self.replica.table, &self.replica.time);
        if table.values(Kind::Switch) == 0 {
            return None;
        }
        let switches = table.switches.load();
        let body = switches.get(rule).filter(|body| body.is_live(time.of_local(now)))?;
        let Value::Switch(_, switch) = body.value else { return None };
        Some((switch, time.to_local(body.ends)))
    }

    /// The state that a rule has been switched to.
    #[inline]
    pub fn switch(&self, rule: &str, now: Timestamp) -> Option<Switch> {
        self.switch_until(rule, now).map(|(switch, _)| switch)
    }

    /// Switches a rule on every node, for a time.
    pub async fn set_switch(
        &self,
        rule: &str,
        switch: Switch,
        lasts: Duration,
    ) -> Result<(), ControlError> {
        check_duration(lasts)?;
        let (key, value) = (Key::named(Kind::Switch, rule), Value::Switch(rule.into(), switch));
        self.replica.edit().await?.commit(vec![Change { key, value, lasts: Some(lasts) }]).await
    }

    /// Ends a rule's switch early, and says whether it had one.
    pub async fn clear_switch(&self, rule: &str) -> Result<bool, ControlError> {
        Ok(self.replica.edit().await?.delete(&[Key::named(Kind::Switch, rule)]).await? > 0)
    }
}
