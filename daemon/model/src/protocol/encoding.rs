//! The list of a request's messages. Its start is kept as it was encoded, so a long conversation costs only its bytes.

use std::sync::Arc;

use crc32fast::Hasher;
use parking_lot::Mutex;

use super::{Call, json::Json};
use crate::Message;

/// A conversation's [earlier messages](crate::Earlier), as the model that was last asked takes them.
#[derive(Default)]
pub struct Encoding(Mutex<Start>);

impl Encoding {
    pub fn forget(&self) {
        *self.0.lock() = Start::default();
    }
}

#[derive(Default)]
struct Start {
    form: Form,
    seam: usize,
    end: Place,
    bytes: Arc<Vec<u8>>,
}

/// All that the bytes depend on, besides the messages.
#[derive(Clone, Copy, Default, PartialEq)]
struct Form {
    origin: u32,
    replay_native: bool,
    checksum: u32,
}

/// What a message's encoding may take from those before it.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub position: usize,
    /// Of all that came before, for a protocol that keeps it up.
    pub checksum: Hasher,
}

type Encode = for<'a> fn(&Call, &'a [Message<'a>], &mut Place) -> Vec<Json<'a>>;

impl<'a> Call<'a> {
    /// `checksum` is of what comes before the messages. Also returns it as `encode` has left it.
    pub(super) fn list(&self, checksum: u32, encode: Encode) -> (Vec<Json<'a>>, u32) {
        let (mut list, mut place) = (Vec::new(), Place { position: 0, checksum: Hasher::new_with_initial(checksum) });
        if let Some(earlier) = self.request.earlier {
            let form = Form { origin: self.origin, replay_native: self.replay_native, checksum };
            let start = &mut *earlier.encoding().0.lock();
            let is_of_use = start.form == form && (1..=earlier.seam()).contains(&start.seam);
            let added = is_of_use.then(|| earlier.since(start.seam)).flatten().unwrap_or_else(|| {
                *start = Start { form, end: place, ..Start::default() };
                self.request.earlier_messages()
            });
            let bytes = Arc::make_mut(&mut start.bytes);
            for item in encode(self, &added, &mut start.end) {
                bytes.extend((!bytes.is_empty()).then_some(b','));
                item.write_to(bytes);
            }
            (start.seam, start.end.position) = (earlier.seam(), start.end.position + added.len());
            list.extend((!start.bytes.is_empty()).then(|| Json::Encoded(start.bytes.clone())));
            place = start.end.clone();
        }
        list.extend(encode(self, self.request.messages, &mut place));
        (list, place.checksum.finalize())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::{
        Answer, Choice, Defaults, Earlier, Request, Settings, ToolCall, ToolOutput, conversation::Native,
        protocol::Protocol,
    };

    /// Turns, each as its answers.
    struct Past<'a>(&'a [Vec<Answer>], &'a Encoding);

    fn messages(turns: &[Vec<Answer>]) -> Vec<Message<'_>> {
        let said = |answer| {
            let output = |_| ToolOutput { ok: true, text: "done".into() };
            Message::Assistant { answer, outputs: answer.tool_calls.iter().map(output).collect() }
        };
        let asked = || Message::User { text: "\"go\"".into(), images: &[] };
        turns.iter().flat_map(|answers| [asked()].into_iter().chain(answers.iter().map(said))).collect()
    }

    impl Earlier for Past<'_> {
        fn seam(&self) -> usize {
            self.0.len()
        }

        fn since(&self, seam: usize) -> Option<Vec<Message<'_>>> {
            Some(messages(&self.0[seam..]))
        }

        fn encoding(&self) -> &Encoding {
            self.1
        }
    }

    fn answer(origin: u32, calls: usize) -> Answer {
        let call = |index| ToolCall { id: format!("c{index}"), name: "t".into(), arguments: json!({}) };
        let native = Some(Native { blocks: vec![json!({"reasoning_content": "so"})], prefix: 0 });
        Answer { text: "well".into(), tool_calls: (0..calls).map(call).collect(), origin, native, ..Answer::default() }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_request_is_the_same_whatever_was_encoded_before(
            protocol in prop::sample::select(&[Protocol::Messages, Protocol::Gemini, Protocol::Responses, Protocol::Chat]),
            steps in prop::collection::vec((0..3usize, 0..2u32, prop::bool::weighted(0.9), "a{0,9}"), 1..8),
        ) {
            #[expect(deprecated, reason = "the other provider, aws-lc, is a long C build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let flags = Choice { model: Some("m".into()), base_url: Some("http://a".into()), ..Choice::default() };
            let settings = Settings { flags: &flags, variable: &|_| None, manifest: None, defaults: &Defaults::default() };
            let (route, encoding, mut turns) = (settings.route(None).ok().unwrap(), Encoding::default(), Vec::new());
            let client = route.first().network.client().unwrap();
            for (calls, origin, replay_native, system) in steps {
                turns.push(Vec::from_iter((calls > 0).then_some(calls).into_iter().chain([0]).map(|calls| answer(origin, calls))));
                let body = |earlier, turns| {
                    let (system, messages) = (if system.is_empty() { "other" } else { "usual" }, &messages(turns));
                    let request = &Request { system, tools: &[], earlier, messages, cache_key: "" };
                    let call = Call { model: route.first(), request, origin, replay_native };
                    let sent = protocol.prepare(&client, &call).0.build().unwrap();
                    String::from_utf8(sent.body().unwrap().as_bytes().unwrap().into()).unwrap()
                };
                let (past, latest) = turns.split_at(turns.len() - 1);
                let past = Past(past, &encoding);
                let whole = body(None, &turns);
                prop_assert!(serde_json::from_str::<serde_json::Value>(&whole).is_ok());
                prop_assert_eq!(body(Some(&past), latest), whole);
            }
        }
    }
}
