//! A thousand evals from their recordings, with no daemon running beforehand.

use roost_mocks::MockModel;
use serde_json::json;

use crate::{
    Result,
    measure::{check, median_time, output},
    roost::Roost,
    row::Row,
};

const EVALS: usize = 1000;
const LIMIT_MS: f64 = 5000.0;

pub fn compare(model: &MockModel) -> Result<Vec<Row>> {
    let roost = Roost::new(model)?;
    let write = |path: &str, content: String| roost.write(&format!("tested/{path}"), content);
    write("amodal.json", json!({"name": "tested", "version": "1"}).to_string())?;
    let triggers = json!([{"kind": "regex", "pattern": "^double (?<n>\\d+)$", "continueToLLM": true}]);
    write("tools/double/tool.json", json!({"description": "Doubles.", "triggers": triggers}).to_string())?;
    write(
        "tools/double/handler.ts",
        "export default ({ n }: { n: string }) => ({ twice: Number(n) * 2, at: Date.now() });".into(),
    )?;
    for n in 0..EVALS {
        let eval =
            |query: String, check: String| format!("## Query\n{query}\n## Assertions\n- contains: pong\n- {check}\n");
        write(&format!("evals/chat/{n}.md"), eval(format!("ping {n}"), "regex: /^p.ng$/".into()))?;
        write(
            &format!("evals/script/{n}.md"),
            eval(format!("double {n}"), format!("tool_returned: double {}", json!({"twice": n * 2}))),
        )?;
    }
    let replay = |measure, dir: &str| {
        let run = |flags: &str| {
            check(
                &output(&mut roost.command(&format!("eval {dir} --path tested --cassette tapes{flags}")))?,
                "1000 passed in",
            )
        };
        run(&format!(" --jobs 4 --model m --base-url {}", model.url()))?;
        let (calls, took) = (model.answered(), median_time(3, || run(""))?);
        if model.answered() == calls {
            Result::Ok(Row::under(measure, took, LIMIT_MS))
        } else {
            Err("a replay called the model".into())
        }
    };
    Ok(vec![
        replay("1,000 replayed evals, ms", "chat/")?,
        replay("1,000 replayed evals that run a script, ms", "script/")?,
    ])
}
