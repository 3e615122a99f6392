//! Searching a large corpus, and how much of the exact answer the index finds.

use roost_mocks::{KEY, Upstream, embedding};
use serde_json::json;

use super::Agent;
use crate::{
    Result,
    measure::{check, median_time, output},
    roost::Roost,
    row::{Row, Target},
};

const PASSAGES: usize = 100_000;
const QUERIES: usize = 51;
const VOCABULARY: f64 = 20_000.0;

/// Seeded words, of which a few are common and most are rare, as in a language.
struct Words(u64);

impl Words {
    fn text(&mut self, count: usize, ending: &str) -> String {
        let word = |_| {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let rank = VOCABULARY.powf((self.0 >> 11) as f64 / (1u64 << 53) as f64) as usize;
            let letters = [1, 26, 676, 17_576].map(|place| char::from(b'a' + (rank / place % 26) as u8));
            String::from_iter(letters) + ending
        };
        (0..count).map(word).collect::<Vec<_>>().join(" ")
    }
}

fn direction(text: &str) -> Vec<f32> {
    let vector: Vec<_> = embedding(text).into_iter().map(|value| value as f32).collect();
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    vector.into_iter().map(|value| value / length).collect()
}

pub fn measure(roost: &Roost) -> Result<Vec<Row>> {
    let (agent, endpoint, mut words) = (Agent::new(roost, "corpus")?, Upstream::start(), Words(1));
    let passages: Vec<_> =
        (0..PASSAGES).map(|_| format!("# {}\n\n{}", words.text(2, "k"), words.text(40, "k"))).collect();
    agent.write("knowledge/library.md", "---\ntype: corpus\n---\n")?;
    for (number, part) in passages.chunks(1000).enumerate() {
        agent.write(&format!("knowledge/library/{number}.md"), part.join("\n\n"))?;
    }
    agent.write(".env", format!("CORPUS_EMBEDDING_URL={}/v1\nCORPUS_EMBEDDING_API_KEY={KEY}\n", endpoint.url))?;
    agent.tool("find", "search_corpus", "return ctx.callTool('search_corpus', { query: input.query, limit: 10 });")?;
    check(&output(&mut roost.command("corpus index --path corpus --json"))?, &PASSAGES.to_string())?;
    agent.mount()?;
    let search = |query: &str| {
        let found = agent.invoke("find", json!({"query": query}))?;
        let results = found["results"].as_array().filter(|results| results.len() == 10 && found["note"].is_null());
        let texts = results.ok_or_else(|| found.to_string())?.iter().filter_map(|result| result["text"].as_str());
        Result::Ok(texts.map(String::from).collect::<Vec<_>>())
    };
    let took = median_time(QUERIES, || search(&words.text(6, "k")))?;

    // With another ending a word means the same and is no keyword, so the vectors alone answer.
    let directions: Vec<_> = passages.iter().map(|passage| direction(passage)).collect();
    let mut found = 0;
    for _ in 0..QUERIES {
        let query = words.text(6, "q");
        let (asked, given) = (direction(&query), search(&query)?);
        let cosine = |own: &Vec<f32>| own.iter().zip(&asked).map(|(a, b)| a * b).sum::<f32>();
        let mut exact: Vec<_> = directions.iter().map(cosine).zip(&passages).collect();
        exact.select_nth_unstable_by(10, |a, b| b.0.total_cmp(&a.0));
        found += exact[..10].iter().filter(|(_, passage)| given.contains(passage)).count();
    }
    let share = found as f64 * 10.0 / QUERIES as f64;
    Ok(vec![
        Row::under("search 100,000 passages, ms", took, 20.0),
        Row::rate("of the exact top ten, %", share).target(Target::Over(95.0)),
    ])
}
