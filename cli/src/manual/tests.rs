use super::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Why a line of a shell script does not parse, if it calls roost.
fn fault_in(line: &str) -> Option<String> {
    let words = shlex::split(line).unwrap_or_default().into_iter().skip_while(|word| word != "roost");
    let words: Vec<_> = words.take_while(|word| !word.starts_with(['|', '>', '<', '&', ';'])).collect();
    let error =
        Cli::grammar().try_get_matches_from(&words).err().filter(|error| error.use_stderr() && words.len() > 1)?;
    Some(format!("{line}\n{error}"))
}

#[test]
fn every_command_has_an_example_that_parses() {
    for_each_below(Cli::grammar(), &|command, path| {
        assert!(path.split(' ').any(|word| word == "help") || examples_of(path).count() > 0, "{path} has no example");
        command
    });
    assert_eq!(EXAMPLES.lines().filter_map(|line| fault_in(&format!("roost {line}"))).collect::<String>(), "");
}

#[test]
fn the_reference_is_up_to_date() {
    let kept = fs::read_to_string(root().join("docs/reference.md")).unwrap();
    assert!(kept == markdown(), "run `roost manual > docs/reference.md`");
}

#[test]
fn every_command_in_the_docs_parses() {
    let pages = root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let (mut faults, mut count) = (String::new(), 0);
    for page in pages.chain(["README.md", "examples/README.md"].map(|name| root().join(name))) {
        let text = fs::read_to_string(page).unwrap().replace("\\\n", "");
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        faults.extend(blocks.flat_map(str::lines).inspect(|_| count += 1).filter_map(fault_in));
    }
    assert!(count > 200 && faults.is_empty(), "{faults}");
}
