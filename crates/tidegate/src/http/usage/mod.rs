//! What a response says that its request really cost.

mod events;
mod json;

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use self::events::{Events, Piece};
use self::json::Figures;
use crate::rules::{Settle, parse_cost};

/// Follows one response for the figure that one `settle` option names.
#[derive(Debug)]
pub(super) struct Usage {
    settle: Settle,
    source: Source,
    is_sure: bool,
}

#[derive(Debug)]
enum Source {
    Header(Option<u64>),
    Document(Figures),
    Events(Events, Figures),
    Unreadable,
}

impl Usage {
    pub(super) fn new(settle: &Settle, headers: &HeaderMap) -> Self {
        let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or("").to_ascii_lowercase();
        let (source, is_sure) = match settle {
            Settle::Header(name) => (Source::Header(header_figure(headers, name)), true),
            Settle::Json(_) if is_compressed(headers) => (Source::Unreadable, false),
            Settle::Json(paths) if kind.trim() == "text/event-stream" => {
                (Source::Events(Events::default(), Figures::new(paths, true)), true)
            }
            // Plain text could be a model's own words, which the client can dictate.
            Settle::Json(paths) => {
                let is_json = kind.is_empty() || kind.contains("json");
                (Source::Document(Figures::new(paths, false)), is_json)
            }
        };
        Self { settle: settle.clone(), source, is_sure }
    }

    pub(super) fn is_for(&self, settle: &Settle) -> bool {
        self.settle == *settle
    }

    pub(super) fn read_data(&mut self, data: &[u8]) {
        match &mut self.source {
            Source::Document(figures) => figures.feed(data),
            Source::Events(events, figures) => events.feed(data, |piece| match piece {
                Piece::Data(data) => figures.feed(data),
                Piece::EndOfEvent => figures.restart(),
            }),
            Source::Header(_) | Source::Unreadable => {}
        }
    }

    pub(super) fn read_trailers(&mut self, trailers: &HeaderMap) {
        if let (Source::Header(figure), Settle::Header(name)) = (&mut self.source, &self.settle) {
            *figure = header_figure(trailers, name).or(*figure);
        }
    }

    pub(super) fn figure(&self) -> Option<u64> {
        match &self.source {
            Source::Header(figure) => *figure,
            Source::Document(figures) | Source::Events(_, figures) => figures.total(),
            Source::Unreadable => None,
        }
    }

    /// Whether the figure is the whole cost, and so may lower the charge as well as raise it.
    pub(super) fn is_final(&self, body_ended: bool) -> bool {
        self.is_sure
            && match &self.source {
                Source::Header(_) => true,
                Source::Events(events, _) => body_ended || events.have_ended(),
                Source::Document(_) | Source::Unreadable => body_ended,
            }
    }
}

fn is_compressed(headers: &HeaderMap) -> bool {
    static WARNED: std::sync::Once = std::sync::Once::new();

    let coding = headers.get(CONTENT_ENCODING).filter(|coding| *coding != "identity");
    if coding.is_some() {
        WARNED.call_once(|| {
            tracing::warn!(
                "the upstream compresses responses despite `Accept-Encoding: identity`, so \
                 `settle` cannot read them and reservations stand"
            );
        });
    }
    coding.is_some()
}

fn header_figure(headers: &HeaderMap, name: &str) -> Option<u64> {
    parse_cost(headers.get_all(name).into_iter().next_back()?.as_bytes())
}
