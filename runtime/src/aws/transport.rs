//! Connections to AWS: through a proxy, trusting private authorities, and saying why one failed.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex};

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use http::Uri;
use hyper_util::client::legacy;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::config::SettingError;
use crate::fence::Fence;
use crate::util::variable;
use crate::util::{lock, root_cause, sources};

const MAX_BUNDLE_BYTES: u64 = 4 << 20;

/// No connection was made, so AWS cannot have acted.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NotConnected(String);

/// Plain HTTP never goes through the proxy: it is how the node hands out credentials.
#[derive(Debug)]
struct Proxy {
    config: ProxyConfig,
    matcher: Matcher,
}

#[derive(Debug)]
struct Explaining {
    connector: Connector,
    proxy: Option<Arc<Proxy>>,
}

#[derive(Debug)]
struct Fenced(SharedHttpConnector, Fence);

pub(super) fn fenced(client: SharedHttpClient, fence: Fence) -> SharedHttpClient {
    http_client_fn(move |settings, components| {
        SharedHttpConnector::new(Fenced(client.http_connector(settings, components), fence.clone()))
    })
}

/// A client by `HTTPS_PROXY`, `NO_PROXY` and `AWS_CA_BUNDLE`.
pub(super) fn from_environment() -> Result<SharedHttpClient, SettingError> {
    let either = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let exempt = either("NO_PROXY").unwrap_or_default();
    let proxy = either("HTTPS_PROXY").map(|url| Proxy::new(&url, &exempt)).transpose()?.flatten();
    let mut trusted = TrustStore::default();
    if let Some(path) = variable("AWS_CA_BUNDLE") {
        let unusable = |why| SettingError(format!("cannot use AWS_CA_BUNDLE {path}: {why}"));
        trusted.add_pem_certificate(read_bundle(&path).map_err(unusable)?);
    }
    let tls = TlsContext::builder().with_trust_store(trusted).build();
    Ok(client(proxy.map(Arc::new), tls.map_err(|error| SettingError(root_cause(&error)))?))
}

fn client(proxy: Option<Arc<Proxy>>, tls: TlsContext) -> SharedHttpClient {
    // The SDK asks on every call, and a connector holds the open connections.
    let connectors = Mutex::new(HashMap::new());
    http_client_fn(move |settings, components| {
        let build = || {
            let mut builder = Connector::builder().connector_settings(settings.clone());
            builder.set_sleep_impl(components.sleep_impl());
            builder.set_proxy_config(proxy.as_ref().map(|proxy| proxy.config.clone()));
            let builder = builder.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(tls.clone());
            SharedHttpConnector::new(Explaining { connector: builder.build(), proxy: proxy.clone() })
        };
        lock(&connectors)
            .entry((settings.connect_timeout(), settings.read_timeout()))
            .or_insert_with(build)
            .clone()
    })
}

/// The SDK would panic on a bundle that fails these checks.
fn read_bundle(path: &str) -> Result<Vec<u8>, String> {
    let mut pem = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BUNDLE_BYTES + 1).read_to_end(&mut pem));
    if read.map_err(|error| error.to_string())? as u64 > MAX_BUNDLE_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BUNDLE_BYTES >> 20));
    }
    let mut roots = RootCertStore::empty();
    for (certificate, number) in CertificateDer::pem_slice_iter(&pem).zip(1..) {
        let certificate = certificate.map_err(|_| format!("certificate {number} is not valid PEM"))?;
        roots.add(certificate).map_err(|_| format!("certificate {number} is not valid X.509"))?;
    }
    if roots.is_empty() { Err("it holds no PEM certificate".to_owned()) } else { Ok(pem) }
}

impl Proxy {
    /// Nothing if every host is exempt. An error leaves the URL out, since it may hold a password.
    fn new(url: &str, exempt: &str) -> Result<Option<Self>, SettingError> {
        let url = url.trim();
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let bad = || {
            let form =
                "http://host:port or http://user:password@host:port, with the password percent-encoded";
            SettingError(format!("HTTPS_PROXY must be {form}"))
        };
        let parsed: Uri = url.parse().map_err(|_| bad())?;
        let address = parsed.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        let has_bad_port = Some(address) != parsed.host() && parsed.port_u16().is_none();
        // A slash or a second `@` in a password would make part of it the host.
        if has_bad_port || parsed.path() != "/" || url.contains(['?', '#']) || url.matches('@').count() > 1 {
            return Err(bad());
        }
        let config = ProxyConfig::https(parsed).map_err(|_| bad())?;
        let exempt: Vec<_> =
            exempt.split([',', ' ']).filter(|entry| !entry.is_empty()).map(host_of).collect();
        let rules = exempt.join(",");
        let proxy = Self {
            config: config.no_proxy(&rules),
            matcher: Matcher::builder().https(url).no(rules).build(),
        };
        Ok((!exempt.contains(&"*")).then_some(proxy))
    }

    /// The proxy's address, if a call to `url` goes through it.
    fn on_the_way_to(&self, url: &str) -> Option<String> {
        Some(self.matcher.intercept(&url.parse().ok()?)?.uri().authority()?.to_string())
    }
}

/// Go's programs, which most clusters' `NO_PROXY` is written for, also take `*.domain` and `host:port`.
fn host_of(entry: &str) -> &str {
    let entry = if entry.starts_with("*.") { &entry[1..] } else { entry };
    match entry.split_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => entry,
    }
}

impl HttpConnector for Fenced {
    fn call(&self, mut request: HttpRequest) -> HttpConnectorFuture {
        *request.body_mut() = self.1.around(request.take_body());
        self.0.call(request)
    }
}

impl HttpConnector for Explaining {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let proxy = self.proxy.as_ref().and_then(|proxy| proxy.on_the_way_to(request.uri()));
        let reply = self.connector.call(request);
        HttpConnectorFuture::new(async move { reply.await.map_err(|error| explain(error, proxy)) })
    }
}

fn explain(error: ConnectorError, proxy: Option<String>) -> ConnectorError {
    let is_connect = |source: &(dyn Error + 'static)| {
        source.downcast_ref::<legacy::Error>().is_some_and(legacy::Error::is_connect)
    };
    if !sources(&error).any(is_connect) {
        return error;
    }
    let mut why =
        if error.is_timeout() { "no connection was made in time".to_owned() } else { root_cause(&error) };
    if why.contains("UnknownIssuer") {
        why += "; AWS_CA_BUNDLE can name a private certificate authority";
    }
    if let Some(proxy) = proxy {
        why = format!("through the proxy {proxy}: {why}");
    }
    // The SDK takes a time-out at the metadata service to mean that there is none.
    let kind = if error.is_timeout() { ConnectorError::timeout } else { ConnectorError::io };
    kind(NotConnected(why).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_to_a_host_that_is_not_exempt_takes_the_proxy() {
        let way =
            |exempt, url| Proxy::new("user:p%40ss@proxy.test:3128", exempt).unwrap()?.on_the_way_to(url);
        assert_eq!(way("other.test,", "https://ec2.aws.test/").unwrap(), "proxy.test:3128");
        assert_eq!(way("", "http://ec2.aws.test/"), None);
        for exempt in ["aws.test", ".aws.test", "*.aws.test", "a.test, ec2.aws.test:443", "*"] {
            assert_eq!(way(exempt, "https://ec2.aws.test/"), None, "{exempt}");
        }
        for exempt in ["127.0.0.0/8", "127.0.0.1", "*"] {
            assert_eq!(way(exempt, "https://127.0.0.1:1/"), None, "{exempt}");
        }
        assert_eq!(way("::1", "https://[::1]/"), None);
    }

    #[test]
    fn a_bad_proxy_is_refused_without_showing_its_password() {
        for url in [
            "socks5://a:secret@p.test",
            "http://a:secret/1@p.test",
            "http://a:secret@1@p.test",
            "a b",
            "p.test:x",
        ] {
            let error = Proxy::new(url, "").unwrap_err().to_string();
            assert!(error.starts_with("HTTPS_PROXY must be") && !error.contains("secret"), "{url}");
        }
    }
}
