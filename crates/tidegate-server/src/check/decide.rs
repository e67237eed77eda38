//! `POST /v1/check` and `POST /v1/check/batch`.

use bytes::Bytes;
use futures_util::future::{Either, join_all, ready};
use http::{Response, StatusCode};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tidegate::http::status_of;
use tidegate::{Check, Limiter};

use super::answer::{Answer, USUAL_BYTES, write_decision, write_problem};
use super::question::Question;
use super::{Problem, json, parse_json};

/// A worker serves nobody else while it decides a batch, and this many take under a millisecond.
const MAX_CHECKS: usize = 1000;

pub(super) async fn one(limiter: &Limiter, body: &[u8]) -> Result<Response<Bytes>, Problem> {
    let check = parse_json::<Question>(body)?.ask(limiter)?;
    let answer = Answer::of(check.await).await;
    let mut body = Vec::with_capacity(USUAL_BYTES);
    answer.write(&mut body);
    let mut response = json(status_of(&answer.decision), body);
    limiter.with_settings(|settings| {
        settings.answers.write_headers(&answer.decision, None, response.headers_mut());
    });
    Ok(response)
}

/// The whole batch is read before any of it is charged, so a malformed one costs nothing.
pub(super) async fn batch(limiter: &Limiter, body: &[u8]) -> Result<Response<Bytes>, Problem> {
    let Batch { checks } = parse_json(body)?;
    let mut out = Vec::with_capacity((checks.len() + 1) * USUAL_BYTES);
    out.extend_from_slice(br#"{"results":["#);

    // Results are written as they come, until one has to wait. All later ones wait with it.
    let mut waiting = Vec::new();
    for question in &checks {
        let decided = match question.ask(limiter).map(Check::now) {
            Ok(Ok(decision)) if waiting.is_empty() && decision.ticket.is_none() => {
                write_decision(&decision, None, &mut out);
                out.push(b',');
                continue;
            }
            decided => decided,
        };
        waiting.push(async move {
            let check =
                decided?.map_or_else(Either::Left, |decision| Either::Right(ready(decision)));
            Ok(Answer::of(check.await).await)
        });
    }
    for result in join_all(waiting).await {
        match result {
            Ok(answer) => answer.write(&mut out),
            Err(problem) => write_problem(&problem, &mut out),
        }
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(b"]}");
    Ok(json(StatusCode::OK, out))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `checks`")]
struct Batch<'a> {
    #[serde(borrow, deserialize_with = "limited")]
    checks: Vec<Question<'a>>,
}

fn limited<'de: 'a, 'a, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Question<'a>>, D::Error> {
    struct Checks<'a>(Vec<Question<'a>>);

    impl<'de: 'a, 'a> Visitor<'de> for Checks<'a> {
        type Value = Vec<Question<'a>>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list of checks")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let Self(mut checks) = self;
            while let Some(check) = list.next_element()? {
                if checks.len() == MAX_CHECKS {
                    return Err(Error::custom(format_args!(
                        "a batch has at most {MAX_CHECKS} checks"
                    )));
                }
                checks.push(check);
            }
            Ok(checks)
        }
    }

    deserializer.deserialize_seq(Checks(Vec::new()))
}
