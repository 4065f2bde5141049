//! The help texts, and the page of settings.

use std::path::Path;

use mcnoc_schemas::Config;
use mcnoc_tests::Scratch;

#[test]
fn every_command_has_an_example_a_version_and_completions() {
    let scratch = Scratch::default();
    for stage in ["", "-fetch", "-classes", "-corpus", "-triplets", "-manual", "-features", "-shards"] {
        let program = &format!("mcnoc{stage}");
        let mut commands = vec![Vec::new()];
        while let Some(words) = commands.pop() {
            let with = |flag| {
                scratch.run(program, &Vec::from_iter(words.iter().map(String::as_str).chain([flag]))).ok().stdout
            };
            let help = with("-h");
            assert!(
                help.contains("Example") && with("--version").contains(env!("CARGO_PKG_VERSION")),
                "{program} {words:?}"
            );
            let listed = help
                .lines()
                .skip_while(|line| *line != "Commands:")
                .skip(1)
                .map_while(|line| line.split_whitespace().next());
            commands
                .extend(listed.filter(|&name| name != "help").map(|name| [&words[..], &[name.to_owned()]].concat()));
        }
        for shell in ["bash", "zsh", "fish"] {
            assert!(scratch.run(program, &["--completions", shell]).ok().stdout.contains("profile"));
        }
    }
}

#[test]
fn exit_codes_tell_a_mistaken_command_from_a_failure() {
    let scratch = Scratch::default();
    let code = |words: &[&str]| scratch.command("mcnoc").args(words).output().unwrap().status.code().unwrap();
    let mistakes = [
        &[][..],
        &["trian"],
        &["train", "--sett"],
        &["train", "--set", "a=1"],
        &["shards", "--set", "a=1", "stats", "--set", ""],
    ];
    assert_eq!(mistakes.map(code), [2; 5]);
    assert_eq!(code(&["train"]), 1);
}

/// `UPDATE_DOCS=1` writes the page anew.
#[test]
fn the_page_of_settings_says_what_the_defaults_say() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/settings.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let mut expected = page[..page.find("\n## `").unwrap_or(page.len())].to_owned();
    let mut comment = String::new();
    let mut was_comment = false;
    for line in Config::DEFAULTS.lines().skip(1) {
        if let Some(text) = line.strip_prefix("# ") {
            comment = if was_comment { format!("{comment} {text}") } else { text.to_owned() };
        } else if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let about = if was_comment { format!("{comment}\n\n") } else { String::new() };
            expected += &format!("\n## `{section}`\n\n{about}| Key | Default | Meaning |\n|---|---|---|\n");
        } else if let Some((key, value)) = line.split_once(" = ") {
            expected += &format!("| `{key}` | `{value}` | {} |\n", if was_comment { &comment } else { "" });
        }
        was_comment = line.starts_with('#');
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, expected).unwrap();
    }
    assert!(page == expected, "docs/settings.md is stale: run this test with UPDATE_DOCS=1");
}
