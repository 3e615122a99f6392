//! `.env` files in the dialect of Node's `dotenv`, which agent directories are written for.
//!
//! Nothing is expanded, so a `$` in a secret stays as it is; the dotenvy crate would fill it from the daemon's
//! own environment. Errors never quote the file, because any part of it may be a secret.

use crate::{Variables, problem::line_of};

const NOT_AN_ASSIGNMENT: &str = "expected NAME=value, or a comment that starts with #";

/// The variables and the numbers of the lines that were skipped, or a line number and what is wrong there.
pub(crate) fn parse(text: &str) -> Result<(Variables, Vec<usize>), (usize, &'static str)> {
    let (mut variables, mut skipped) = (Variables::new(), Vec::new());
    let (mut rest, mut line) = (text, 1);
    loop {
        let start = rest.trim_start();
        let after = match assignment(start) {
            _ if start.is_empty() => return Ok((variables, skipped)),
            _ if start.starts_with('#') => split_line(start).1,
            Ok((name, value, after)) => {
                variables.insert(name.to_owned(), value);
                after
            }
            // Such files are shared with shells, whose commands Node skips too.
            Err(why) => {
                let at = line + line_of(rest, rest.len() - start.len()) - 1;
                if why != NOT_AN_ASSIGNMENT {
                    return Err((at, why));
                }
                skipped.push(at);
                split_line(start).1
            }
        };
        line += line_of(rest, rest.len() - after.len()) - 1;
        rest = after;
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n')
}

fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    let text = text.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).map_or(text, skip_blanks);
    let end = text.find(|c: char| !(c.is_ascii_alphanumeric() || "_.-".contains(c))).unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let rest = skip_blanks(rest).strip_prefix('=').or_else(|| rest.strip_prefix(": "));
    let rest = rest.filter(|_| !name.is_empty()).ok_or(NOT_AN_ASSIGNMENT)?;
    let (value, after) = match skip_blanks(rest).chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quoted(&skip_blanks(rest)[1..], quote)?,
        Some('“' | '‘') => return Err("this value starts with a curly quote; use a straight one"),
        _ => bare(rest),
    };
    Ok((name, value, after))
}

fn bare(text: &str) -> (String, &str) {
    let (line, after) = split_line(text);
    // As in a shell, `#` starts a comment only after a space, so one inside a password is kept.
    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
    (line[..comment.map_or(line.len(), |(at, _)| at)].trim().to_owned(), after)
}

fn quoted(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let ends_line = |at: usize| matches!(skip_blanks(&text[at + 1..]).chars().next(), None | Some('\n' | '#'));
    let mut quotes = text.match_indices(quote).map(|(at, _)| at);
    let first_line = split_line(text).0.len();
    // Quotes inside a one-line value, as in JSON, are part of it. Across lines the first unescaped one must close it.
    let end = quotes
        .find(|at| ends_line(*at) || (*at > first_line && !text[..*at].ends_with('\\')))
        .filter(|at| ends_line(*at))
        .ok_or("this value's quote is not closed at the end of a line")?;
    let value = &text[..end];
    let value = if quote == '"' { value.replace("\\n", "\n").replace("\\r", "\r") } else { value.to_owned() };
    Ok((value, split_line(&text[end..]).1))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn values_are_read_as_written() {
        for (line, value) in [
            ("A=pa$$word#1", "pa$$word#1"),
            ("export  A = two words  # why", "two words"),
            ("A=\"one\\ntwo # kept\" # dropped", "one\ntwo # kept"),
            ("A='${HOME}\\n'", "${HOME}\\n"),
            ("A=\"{\"k\": \"v\"}\"", "{\"k\": \"v\"}"),
            ("A=\"first\nsecond\"", "first\nsecond"),
            ("A: yaml", "yaml"),
            ("A= # nothing", ""),
            ("A=old\nA=new", "new"),
        ] {
            assert_eq!(parse(&format!("# top\n\n{line}\nZ=z")).unwrap().0["A"], value, "{line}");
        }
    }

    #[test]
    fn mistakes_name_their_line() {
        assert_eq!(parse("A='1\n'\n\njust words\nsource x\nB=2").unwrap().1, [4, 5]);
        assert_eq!(parse("A=1\nB=\"open\nC=\"closed\"\n").unwrap_err().0, 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn single_quotes_keep_any_value(variables in prop::collection::btree_map("[A-Z_]{1,6}", "[^'\r]{0,20}", 0..5)) {
            let text: String = variables.iter().map(|(name, value)| format!("{name}='{value}'\n")).collect();
            prop_assert_eq!(parse(&text), Ok((variables, Vec::new())));
        }

        #[test]
        fn an_error_is_on_a_line_of_the_file(text in "[A=:'\"`#\\\\ é\n]{0,30}") {
            if let Err((line, _)) = parse(&text) {
                prop_assert!((1..=text.lines().count()).contains(&line));
            }
        }
    }
}
