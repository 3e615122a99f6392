//! Reading a small store and a large one.

use serde_json::json;

use super::Agent;
use crate::{
    Result,
    measure::{check, median_time},
    roost::Roost,
    row::{Row, Target},
};

const STEP: usize = 500;

pub fn measure(roost: &Roost) -> Result<Vec<Row>> {
    let agent = Agent::new(roost, "rows")?;
    let schema = json!({"id": {"type": "string"}, "who": {"type": "string"}});
    agent.write("stores/loans.json", json!({"key": "{id}", "indexed": ["who"], "schema": schema}))?;
    let body = "const row = (n) => ({ id: `loan-${n}`, who: `reader-${Math.floor(n / 10)}` });
        const set = (_, n) => ctx.callTool('store__loans__set', { value: row(input.first + n) });
        return (await Promise.all(Array.from({ length: input.count }, set))).length;";
    agent.tool("fill", "store__loans__set", body)?;
    agent.mount()?;

    let mut filled = 0;
    let mut read_at = |size: usize| {
        while filled < size {
            agent.invoke("fill", json!({"first": filled, "count": STEP}))?;
            filled += STEP;
        }
        check(&agent.get("/api/stores/loans")?, &format!("\"total\":{size},"))?;
        let mut spread = (0..).map(|run| run * 7919 % size);
        let mut next = || spread.next().unwrap_or_default();
        let get = median_time(301, || {
            let number = next();
            check(&agent.get(&format!("/api/stores/loans/loan-{number}"))?, &format!("\"reader-{}\"", number / 10))
        })?;
        let query = median_time(301, || {
            let filter = json!({"who": format!("reader-{}", next() / 10)});
            check(&agent.get(&format!("/api/stores/loans?filter={filter}"))?, "\"total\":10,")
        })?;
        Result::Ok([get, query])
    };
    let (small, large) = (read_at(1000)?, read_at(100_000)?);
    let measures = ["get among 100,000 rows, ms", "indexed query of 100,000 rows, ms"].into_iter().enumerate();
    let row = |(index, measure): (usize, &str)| {
        Row::new(measure, large[index]).floor(small[index], "1,000 rows").target(Target::Times(2.0))
    };
    Ok(measures.map(row).collect())
}
