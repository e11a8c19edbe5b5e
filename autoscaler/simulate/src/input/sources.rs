//! Files, folders and standard input, as text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::{LARGEST_FILE_MIB, LARGEST_INPUT_MIB};
use crate::text::printable_error;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub struct Source {
    /// What errors call it.
    pub name: String,
    pub text: String,
}

/// `-` is standard input. A folder stands for the manifests directly in it.
pub fn read_sources(paths: &[PathBuf]) -> Result<Vec<Source>> {
    read_all(paths).map_err(printable_error)
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let (mut sources, mut bytes) = (Vec::new(), 0);
    let mut add = |source: Source| {
        bytes += source.text.len();
        ensure!(
            bytes <= LARGEST_INPUT_MIB << 20,
            "{}: it takes the files beyond {LARGEST_INPUT_MIB} MiB",
            source.name
        );
        sources.push(source);
        Ok(())
    };
    for path in paths {
        if path.as_os_str() == "-" {
            add(read("standard input".to_owned(), Ok(io::stdin()))?)?;
            continue;
        }
        let files = if path.is_dir() {
            manifests_in(path).with_context(|| path.display().to_string())?
        } else {
            vec![path.clone()]
        };
        for file in files {
            add(read(file.display().to_string(), File::open(&file))?)?;
        }
    }
    Ok(sources)
}

fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.is_file()
            && file
                .extension()
                .is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
    });
    files.sort();
    ensure!(!files.is_empty(), "the folder has no .yaml, .yml or .json file");
    Ok(files)
}

fn read(name: String, opened: io::Result<impl Read>) -> Result<Source> {
    let text = || {
        let (mut bytes, limit) = (Vec::new(), LARGEST_FILE_MIB << 20);
        opened?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= limit, "it is larger than {LARGEST_FILE_MIB} MiB");
        decode(&bytes)
    };
    Ok(Source { text: text().with_context(|| name.clone())?, name })
}

/// UTF-8, or the UTF-16 with a byte order mark that PowerShell writes.
fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>());
        text.ok().filter(|_| odd.is_empty()).ok_or_else(|| anyhow!("it starts as UTF-16, but is not"))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = bytes[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            anyhow!("line {line} is not UTF-8: save the file as UTF-8")
        })?,
    };
    ensure!(
        !text.contains('\0'),
        "it is not text, or is UTF-16 without a byte order mark: save the file as UTF-8"
    );
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
