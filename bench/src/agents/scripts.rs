//! Calling, loading and reloading TypeScript tools.

use serde_json::json;

use super::Agent;
use crate::{
    Result,
    measure::{check, interleaved_times, median, median_time, milliseconds, output, read_until},
    roost::Roost,
    row::Row,
};

const TOOLS: usize = 200;
const CALLS: usize = 50;

/// Every tool, and every version of one, has a text of its own, so that no cache answers for another.
fn source(number: usize, version: usize) -> String {
    format!(
        r#"import {{ total }} from "../../lib/total";

interface Order {{ lines: {{ price: number; count: number }}[] }}

export default {{
  description: "Adds up an order, for shop {number}.",
  parameters: {{ type: "object", properties: {{ lines: {{ type: "array" }} }} }},
  handle: ({{ input }}: {{ input: Order }}) => ({{ total: total(input.lines), version: {version} }}),
}};
"#
    )
}

pub fn measure(roost: &Roost) -> Result<Vec<Row>> {
    let agent = Agent::new(roost, "scripts")?;
    agent.write(
        "lib/total.ts",
        "export const total = (lines) => lines.reduce((sum, l) => sum + l.price * l.count, 0);",
    )?;
    let write = |number, version| agent.write(&format!("tools/shop_{number}/tool.ts"), source(number, version));
    let body = "let last = null;
        for (let i = 0; i < input.calls; i++) last = await ctx.callTool('shop_0', { lines: [{ price: 7, count: 6 }] });
        return { last };";
    agent.tool("repeat", "shop_0", body)?;
    let repeat = |calls: usize| Result::Ok(agent.invoke("repeat", json!({"calls": calls}))?.to_string());

    let mut version = 0;
    let load = median(7, || {
        version += 1;
        (0..TOOLS).try_for_each(|number| write(number, version))?;
        let took = milliseconds(|| agent.mount())?;
        check(&repeat(1)?, &format!("\"version\":{version}}}"))?;
        output(&mut roost.command("stop scripts"))?;
        Ok(took)
    })?;
    agent.mount()?;
    let [none, many] =
        interleaved_times(101, [&mut || check(&repeat(0)?, "null"), &mut || check(&repeat(CALLS)?, "\"total\":42")])?;
    let reload = median_time(21, || {
        version += 1;
        write(0, version)?;
        read_until(&format!("\"version\":{version}}}"), || repeat(1))
    })?;
    Ok(vec![
        Row::under("a warm script call adds, ms", (many - none) / CALLS as f64, 0.3),
        Row::under("mount 200 TypeScript tools, ms", load, 300.0),
        Row::under("one of them saved to its new answer, ms", reload, 100.0),
    ])
}
