//! A path without the clients that it names, for logs.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::{Lookup, View};
use crate::rules::client::Part;
use crate::rules::{Request, Source};
use crate::{ClientId, Digester};

/// What would be read differently if a path that has been decoded were read again.
const RESERVED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#').add(b';').add(b'\\');

impl<R: Request, L: Lookup> View<'_, R, L> {
    /// The path as rules read it, with its digest in place of each `param.NAME` that a rule counts
    /// by. `None` if it has no such part.
    pub fn redacted_path(&self, digester: &Digester) -> Option<String> {
        if self.set.keyed_by_param.is_empty() {
            return None;
        }
        self.path()?.readings().find_map(|path| {
            let mut clients = self.clients_in(path, digester);
            clients.sort_unstable();
            let (mut redacted, mut done) = (String::new(), 0);
            for (start, end, client) in clients {
                // Two rules may count by the same segment.
                if let Some(between) = path.get(done..start) {
                    redacted += &format!("{}{client}", percent_encode(between, RESERVED));
                }
                done = done.max(end);
            }
            (done > 0).then(|| format!("{redacted}{}", percent_encode(&path[done..], RESERVED)))
        })
    }

    /// Where each client starts and ends in `path`. It is as secret when the rest of its rule's
    /// `match` fails, or the address is exempt, so every such rule is tried.
    fn clients_in(&self, path: &[u8], digester: &Digester) -> Vec<(usize, usize, ClientId)> {
        let mut clients = Vec::new();
        for rule in self.set.keyed_by_param.iter().map(|&at| &self.set.rules()[at]) {
            for param in rule.key.attributes().iter().filter(|it| it.source() == Source::Param) {
                let mut routes = rule.matches.iter().flat_map(|matches| matches.routes());
                if let Some(value) = routes.find_map(|route| route.capture(path, param.name()))
                    && !self.is_excepted_by(rule)
                {
                    let start = value.as_ptr().addr() - path.as_ptr().addr();
                    let part = Part::Value(param, value.into()).folded_if(rule.ignore_case);
                    clients.push((start, start + value.len(), part.client(digester).id));
                }
            }
        }
        clients
    }
}
