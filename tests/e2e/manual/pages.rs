//! What every page links to exists, and what it tells the reader to type is understood.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::usage;
use crate::harness::{Cluster, ROOT};

#[derive(Default)]
struct Page {
    anchors: BTreeSet<String>,
    links: Vec<String>,
    /// Each span of code, and each line of a block for the shell, in words.
    commands: Vec<Vec<String>>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let (mut page, text) = (Self::default(), fs::read_to_string(path).unwrap());
        let (mut heading, mut is_shell) = (None::<String>, false);
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::Text(text) | Event::Code(text) if heading.is_some() => {
                    heading.as_mut().unwrap().push_str(&text)
                }
                Event::End(TagEnd::Heading(_)) => drop(page.anchors.insert(anchor(&heading.take().unwrap()))),
                Event::Start(Tag::Link { dest_url, .. }) => page.links.push(dest_url.to_string()),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    is_shell = language.as_ref() != "text"
                }
                Event::End(TagEnd::CodeBlock) => is_shell = false,
                Event::Text(script) if is_shell => page.add_commands(&script),
                Event::Code(code) => page.add_commands(&code),
                _ => {}
            }
        }
        page
    }

    fn add_commands(&mut self, script: &str) {
        let script = script.replace("\\\n", " ");
        let lines = script.lines().map(|line| line.trim_start_matches("$ ").split(" #").next().unwrap());
        let commands = lines.flat_map(|line| line.split(['|', '>', '&']));
        self.commands.extend(commands.map(|it| it.split_whitespace().map(str::to_owned).collect()));
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(' ', "-")
        .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
}

fn pages() -> BTreeMap<PathBuf, Page> {
    let (mut pages, mut open) = (BTreeMap::new(), vec![Path::new(ROOT).canonicalize().unwrap()]);
    while let Some(path) = open.pop() {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && name != "target" && !name.starts_with('.') {
            open.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if name.ends_with(".md") {
            pages.insert(path.clone(), Page::read(&path));
        }
    }
    assert!(pages.len() > 50);
    pages
}

/// The arguments of each command that starts with these words.
fn commands(start: &[&str]) -> BTreeSet<Vec<String>> {
    let all = pages().into_values().flat_map(|page| page.commands);
    let own = all.filter(|words| words.iter().take(start.len()).eq(start));
    let found = BTreeSet::from_iter(own.map(|words| words[start.len()..].to_vec()));
    assert!(!found.is_empty(), "{start:?}");
    found
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let (pages, mut broken) = (pages(), Vec::new());
    let mut unlinked =
        BTreeSet::from_iter(pages.keys().filter(|path| path.parent().unwrap().ends_with("docs")));
    for (path, page) in &pages {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { path.clone() } else { path.with_file_name(file) }.canonicalize();
            let has_anchor = |target| pages.get(target).is_some_and(|it: &Page| it.anchors.contains(anchor));
            if !target.as_ref().is_ok_and(|target| anchor.is_empty() || has_anchor(target)) {
                broken.push(format!("{}: {link}", path.display()));
            }
            unlinked.retain(|other| *other == path || target.as_ref().ok() != Some(other));
        }
    }
    assert_eq!((broken, unlinked), Default::default());
}

#[test]
fn every_keelson_command_has_the_flags_that_it_is_given() {
    let help = |path: &[String]| usage::help(path).unwrap_or_else(|| panic!("there is no keelson {path:?}"));
    for words in commands(&["keelson"]).into_iter().chain(commands(&["cargo", "run", "--"])) {
        let mut depth = 0;
        while !usage::subcommands(&help(&words[..depth])).is_empty()
            && words.get(depth).is_some_and(|it| !it.starts_with('-'))
        {
            depth += 1;
        }
        let mut text = help(&words[..depth]);
        for word in words.iter().filter(|word| word.starts_with("--")) {
            let flag = word.split('=').next().unwrap();
            match flag {
                "--" => text = help(&["run".to_owned()]),
                _ => assert!(text.split([' ', '\n', '[']).any(|it| it == flag), "{flag} in {words:?}"),
            }
        }
    }
}

#[tokio::test]
async fn kubectl_and_helm_know_every_command_and_flag_that_they_are_given() {
    let cluster = Cluster::bare().await;
    for program in ["kubectl", "helm"] {
        // As a plugin, keelson is not on the path.
        for words in
            commands(&[program]).into_iter().filter(|it| it.first().is_some_and(|it| it != "keelson"))
        {
            let words = words.into_iter().take_while(|word| !word.contains("$("));
            // Twice, since a flag at the end may take the first as its value.
            cluster.command(program).args(words).args(["--help", "--help"]).run().await.unwrap();
        }
    }
}

/// A filter that matches nothing would pass in silence.
#[test]
fn every_test_that_a_command_picks_exists() {
    // Unlike its path, this still leads to the running tests after a rebuild.
    let listed = Command::new("/proc/self/exe").arg("--list").output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    let words = pages().into_values().flat_map(|page| page.commands);
    let picked = words.flat_map(|words| words.into_iter().skip_while(|word| word != "--test").skip(2));
    let filters = Vec::from_iter(picked.filter(|word| word.starts_with(|it: char| it.is_ascii_lowercase())));
    assert!(filters.len() > 5, "{filters:?}");
    assert_eq!(
        Vec::from_iter(filters.iter().filter(|it| !listed.contains(it.trim_end_matches('\'')))),
        [""; 0]
    );
}

#[test]
fn every_file_that_a_command_names_exists() {
    let words = pages().into_values().flat_map(|page| page.commands).flatten();
    let folders = ["examples/", "deploy/", "charts/", "tests/", "packaging/", ".ci/"];
    let paths =
        words.filter(|word| folders.iter().any(|it| word.starts_with(it)) && !word.contains(['<', '*']));
    let missing = BTreeSet::from_iter(paths.filter(|path| !Path::new(ROOT).join(path).exists()));
    assert_eq!(missing, BTreeSet::new());
}

#[tokio::test]
async fn the_chart_takes_every_value_that_a_helm_command_sets() {
    let cluster = Cluster::bare().await;
    for words in commands(&["helm"])
        .into_iter()
        .chain(commands(&["--set"]).into_iter().map(|it| vec!["--set".to_owned(), it[0].clone()]))
    {
        let values = words.windows(2).filter(|pair| pair[0] == "--set").map(|pair| &pair[1]);
        // What the reader fills in.
        let filled = values
            .map(|it| it.replace(['"', '\'', '$', '<'], "").replace("CLUSTER", "a").replace("REGION", "a"));
        let template = cluster.helm([
            "template",
            &format!("{ROOT}/charts/keelson"),
            "--set=settings.clusterName=a,aws.region=a",
        ]);
        let flags = Vec::from_iter(filled.map(|it| format!("--set={it}")));
        if !flags.is_empty() {
            template.args(flags).run().await.unwrap();
        }
    }
}
