//! `keelson completion`, and what kubectl asks of a plugin.
//!
//! kubectl runs `kubectl-keelson` for `kubectl keelson`, and `kubectl_complete-keelson` to complete its
//! arguments. Both can be links to this binary.

use std::env;
use std::path::Path;

use clap::{Arg, Command};

use crate::terminal::say;

const EXAMPLES: &str = "\
Examples:
  source <(keelson completion bash)
  keelson completion zsh > \"${fpath[1]}/_keelson\"

  # As a kubectl plugin, completed by kubectl's own script
  ln -s keelson /usr/local/bin/kubectl-keelson
  ln -s keelson /usr/local/bin/kubectl_complete-keelson";

/// kubectl's codes for what the shell may add to the candidates.
const WITH_FILES: &str = ":0";
const WITHOUT_FILES: &str = ":4";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    shell: clap_complete::Shell,
}

pub fn run(options: &Options, mut definition: Command) {
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut definition, "keelson", &mut script);
    say(String::from_utf8_lossy(&script).trim_end());
}

pub fn is_plugin() -> bool {
    is_called("kubectl-keelson")
}

/// Returns whether kubectl asked for completions, and has them now.
pub fn answer_kubectl(definition: &mut Command) -> bool {
    if !is_called("kubectl_complete-keelson") {
        return false;
    }
    let words: Vec<_> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    say(&candidates(definition, &words).join("\n"));
    true
}

fn is_called(name: &str) -> bool {
    env::args_os().next().is_some_and(|path| Path::new(&path).file_stem().is_some_and(|stem| stem == name))
}

/// For the last of `words`, which is still being typed.
fn candidates(definition: &mut Command, words: &[String]) -> Vec<String> {
    definition.build();
    let (typed, before) =
        words.split_last().map_or(("", &[][..]), |(typed, before)| (typed.as_str(), before));
    let command =
        before.iter().fold(&*definition, |command, word| command.find_subcommand(word).unwrap_or(command));
    let spellings = |flag: &Arg| {
        [flag.get_long().map(|it| format!("--{it}")), flag.get_short().map(|it| format!("-{it}"))]
            .into_iter()
            .flatten()
    };
    let awaits_value = |flag: &&Arg| {
        flag.get_action().takes_values() && spellings(flag).any(|it| Some(&it) == before.last())
    };
    let values = |flag: &Arg| flag.get_possible_values().into_iter().map(|it| it.get_name().to_owned());
    let (all, takes_files): (Vec<_>, _) = match command.get_arguments().find(awaits_value) {
        Some(flag) => (values(flag).collect(), flag.get_value_names().is_some_and(|names| names == ["FILE"])),
        None if typed.starts_with('-') => {
            (command.get_arguments().filter(|flag| !flag.is_hide_set()).flat_map(spellings).collect(), false)
        }
        None => {
            let names = command.get_subcommands().map(|it| it.get_name().to_owned());
            (names.chain(command.get_positionals().flat_map(values)).collect(), false)
        }
    };
    let directive = if takes_files { WITH_FILES } else { WITHOUT_FILES };
    all.into_iter().filter(|it| it.starts_with(typed)).chain([directive.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn kubectl_is_offered_commands_flags_values_and_files() {
        let offered = |line: &str| {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            candidates(&mut crate::Command::command(), &words).join(" ")
        };
        assert_eq!(offered("pl"), "plan :4");
        assert_eq!(offered("crds ch"), "check :4");
        assert_eq!(offered("plan --del"), "--delete :4");
        assert_eq!(offered("plan -o "), "text json :4");
        assert_eq!(offered("plan -f net"), ":0");
    }
}
