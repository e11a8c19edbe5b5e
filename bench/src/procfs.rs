//! What Linux says about a process and about the network.

use std::fs;

use anyhow::{Context, Result};

/// USER_HZ, which is part of the kernel's interface.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Debug, PartialEq)]
pub struct Usage {
    /// User and system time, of all threads, since the start.
    pub cpu_seconds: f64,
    pub resident_mib: f64,
    pub peak_mib: f64,
    /// The resident part that no file backs, and so cannot be reclaimed: heap and stacks.
    pub anonymous_mib: f64,
}

impl Usage {
    pub fn of(process: u32) -> Result<Self> {
        let (stat, status) = (read(&format!("{process}/stat"))?, read(&format!("{process}/status"))?);
        Self::parse(&stat, &status).with_context(|| format!("/proc has no usage for process {process}"))
    }

    fn parse(stat: &str, status: &str) -> Option<Self> {
        // The program's name comes first, and may hold spaces and brackets.
        let mut times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(str::parse::<f64>);
        let mib = |key: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
        };
        Some(Self {
            cpu_seconds: (times.next()?.ok()? + times.next()?.ok()?) / TICKS_PER_SECOND,
            resident_mib: mib("VmRSS:")?,
            peak_mib: mib("VmHWM:")?,
            anonymous_mib: mib("RssAnon:")?,
        })
    }
}

pub fn has_only_loopback() -> Result<bool> {
    // The second file is absent where IPv6 is off.
    Ok(is_only_loopback(&read("net/fib_trie")?, &read("net/if_inet6").unwrap_or_default()))
}

fn is_only_loopback(ipv4_trie: &str, ipv6_addresses: &str) -> bool {
    let mut leaves = ipv4_trie.lines().filter_map(|line| line.trim().strip_prefix("|-- "));
    leaves.all(|address| address.starts_with("127."))
        && ipv6_addresses.lines().all(|line| line.ends_with(" lo"))
}

fn read(file: &str) -> Result<String> {
    fs::read_to_string(format!("/proc/{file}")).with_context(|| format!("cannot read /proc/{file}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_read_whatever_the_program_is_called() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 250 50 999 999 20 0";
        let usage = Usage::parse(stat, "VmHWM:\t  4096 kB\nVmRSS:\t  2048 kB\nRssAnon:\t  1024 kB\n");
        assert_eq!(
            usage,
            Some(Usage { cpu_seconds: 3.0, resident_mib: 2.0, peak_mib: 4.0, anonymous_mib: 1.0 })
        );
        assert_eq!(Usage::parse(stat, "State:\tZ (zombie)\n"), None);
    }

    #[test]
    fn any_other_address_is_noticed() {
        let loopback = "Local:\n  +-- 127.0.0.0/8 2 0 2\n     |-- 127.0.0.1\n        /32 host LOCAL\n";
        assert!(is_only_loopback(loopback, "0001 01 80 10 80       lo\n"));
        assert!(!is_only_loopback(loopback, "fe80 02 40 20 80     eth0\n"));
        assert!(!is_only_loopback(&format!("{loopback}     |-- 192.0.2.7\n"), ""));
    }
}
