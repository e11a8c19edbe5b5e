//! What child processes are told, and where the sandbox keeps its files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::REGION;

pub(crate) type Environment = BTreeMap<String, OsString>;

/// The whole environment of a child. It is built up from nothing, so that no credential, proxy or
/// cluster of the user's can get in.
pub(crate) fn scrubbed(directory: &Path, tools: &Path, aws_endpoint: &str) -> Environment {
    let mut path = OsString::from(tools);
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
    let mut environment = pointers(directory, aws_endpoint);
    environment.extend([("PATH".to_owned(), path), ("HOME".to_owned(), directory.into())]);
    environment
}

/// A script that points the shell which sources it at the sandbox, and puts the folders of `programs` on its path.
pub(crate) fn shell_script(directory: &Path, programs: &[&Path], aws_endpoint: &str) -> String {
    let mut script = String::from(
        "# Source this file to point kubectl, helm and the AWS CLI at the sandbox.\n\
         for name in $(env | sed -nE 's/^((AWS_|HELM_KUBE)[A-Za-z0-9_]*)=.*/\\1/p'); do unset \"$name\"; done\n\
         export NO_PROXY=\"127.0.0.1${NO_PROXY:+,$NO_PROXY}\" no_proxy=\"127.0.0.1${no_proxy:+,$no_proxy}\"\n",
    );
    for folder in programs {
        script += &format!("export PATH={}:\"$PATH\"\n", quoted(&folder.to_string_lossy()));
    }
    for (name, value) in pointers(directory, aws_endpoint) {
        script += &format!("export {name}={}\n", quoted(&value.to_string_lossy()));
    }
    script
}

/// `text` as one word of a shell command.
pub(crate) fn quoted(text: &str) -> String {
    if text.chars().all(|character| character.is_ascii_alphanumeric() || "/._-:".contains(character)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// `$<own>`, else `$<xdg>/keelson`, else `~/<fallback>/keelson`.
pub(crate) fn user_directory(own: &str, xdg: &str, fallback: &str) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let directory = variable(own)
        .or_else(|| Some(variable(xdg)?.join("keelson")))
        .or_else(|| Some(std::env::home_dir()?.join(fallback).join("keelson")))
        .with_context(|| format!("there is no home directory: set {own}"))?;
    std::fs::create_dir_all(&directory)
        .with_context(|| format!("cannot create {} (set {own} to use another place)", directory.display()))?;
    Ok(std::path::absolute(directory)?)
}

fn pointers(directory: &Path, aws_endpoint: &str) -> Environment {
    let variables: [(&str, OsString); _] = [
        ("KUBECONFIG", directory.join("kubeconfig").into()),
        ("KUBECACHEDIR", directory.join("kubectl-cache").into()),
        ("AWS_ENDPOINT_URL", aws_endpoint.into()),
        ("AWS_REGION", REGION.into()),
        ("AWS_DEFAULT_REGION", REGION.into()),
        ("AWS_ACCESS_KEY_ID", "sandbox".into()),
        ("AWS_SECRET_ACCESS_KEY", "sandbox".into()),
        ("AWS_CONFIG_FILE", "/dev/null".into()),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
    ];
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_drops_the_users_aws_settings_and_survives_odd_paths() {
        let script = shell_script(Path::new("/it's $(here)"), &[Path::new("/a b")], "http://127.0.0.1:1");
        let output = std::process::Command::new("sh")
            .args(["-c", &format!("{script} echo \"$KUBECONFIG|$AWS_PROFILE|$AWS_ENDPOINT_URL_EC2\"")])
            .envs([("AWS_PROFILE", "production"), ("AWS_ENDPOINT_URL_EC2", "http://127.0.0.1:2")])
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "/it's $(here)/kubeconfig||\n");
    }
}
