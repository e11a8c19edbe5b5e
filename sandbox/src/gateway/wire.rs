//! Requests, replies and errors in the AWS protocols.

use axum::body::{Body, Bytes};
use axum::extract::FromRequest;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde_json::{Value, json};

use super::parameters::Parameters;
use super::xml::Element;
use crate::REGION;

const MAX_REQUEST_BYTES: usize = 16 << 20;
const ERROR_TYPE: &str = "x-amzn-errortype";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Ec2,
    Query,
    Json,
    RestJson,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub protocol: Protocol,
    pub service: String,
    pub region: String,
    /// The access key, if it came from AssumeRole. moto knows the account by it.
    pub role_key: Option<String>,
    pub action: String,
    /// For the JSON protocols, the members of the body.
    pub parameters: Parameters,
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn query(service: &str, action: &str, parameters: Parameters) -> Self {
        let (protocol, version) =
            if service == "ec2" { (Protocol::Ec2, "2016-11-15") } else { (Protocol::Query, "2010-05-08") };
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("Action", action), ("Version", version)]).extend_pairs(&parameters.0);
        let content_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        Self {
            protocol,
            service: service.to_owned(),
            region: REGION.to_owned(),
            role_key: None,
            action: action.to_owned(),
            method: Method::POST,
            path: "/".to_owned(),
            headers: HeaderMap::from_iter([(header::CONTENT_TYPE, content_type)]),
            body: form.finish().into(),
            parameters,
        }
    }

    pub fn ecr(action: &str, input: &Value) -> Self {
        let mut request = Self::query("ecr", action, Parameters::default());
        request.headers = Reply::ok(Protocol::Json, "").headers;
        if let Ok(target) = HeaderValue::from_str(&format!("AmazonEC2ContainerRegistry_V20150921.{action}")) {
            request.headers.insert("x-amz-target", target);
        }
        Self { protocol: Protocol::Json, body: input.to_string().into(), ..request }
    }

    pub fn is_write(&self) -> bool {
        let reads = ["Assume", "Describe", "Get", "List", "Receive", "Search", "Simulate"]
            .iter()
            .any(|verb| self.action.starts_with(verb));
        let dry_run = self.parameters.get("DryRun") == Some("true");
        !(reads || dry_run || (self.protocol == Protocol::RestJson && self.method == Method::GET))
    }

    fn decode(parts: http::request::Parts, body: Bytes) -> AwsResult<Self> {
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        // The signature is not checked, but its scope is the only place that names the service.
        let scope =
            header("authorization").and_then(|value| value.split_once("Credential=")).map(|pair| pair.1);
        let scope: Vec<&str> = scope.unwrap_or_default().split('/').collect();
        let [key, _, region, service, ..] = scope[..] else {
            let error = AwsError::new("MissingAuthenticationToken", "sign the request; any key will do");
            return Err(error.with_status(403));
        };
        let query = parts.uri.query().unwrap_or_default().as_bytes();
        let mut parameters = Parameters(form_urlencoded::parse(query).into_owned().collect());
        match serde_json::from_slice::<serde_json::Map<String, Value>>(&body) {
            Ok(members) => parameters.0.extend(members.into_iter().map(|(name, value)| match value {
                Value::String(text) => (name, text),
                other => (name, other.to_string()),
            })),
            Err(_) => parameters.0.extend(form_urlencoded::parse(&body).into_owned()),
        }
        let (protocol, action) = if let Some(target) = header("x-amz-target") {
            (Protocol::Json, target.rsplit('.').next().unwrap_or_default().to_owned())
        } else if let Some(action) = parameters.0.remove("Action") {
            parameters.0.remove("Version");
            (if service == "ec2" { Protocol::Ec2 } else { Protocol::Query }, action)
        } else {
            (Protocol::RestJson, rest_action(service, &parts.method, parts.uri.path(), &mut parameters))
        };
        let role_key = key.starts_with("ASIA").then(|| key.to_owned());
        let (service, region) = (service.to_owned(), region.to_owned());
        let path = parts.uri.path_and_query().map_or("/", |path| path.as_str()).to_owned();
        let (method, headers) = (parts.method, parts.headers);
        Ok(Self { protocol, service, region, role_key, action, parameters, method, path, headers, body })
    }
}

impl<S: Sync> FromRequest<S> for Request {
    type Rejection = Reply;

    async fn from_request(request: axum::extract::Request, _: &S) -> Result<Self, Reply> {
        let (parts, body) = request.into_parts();
        let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await;
        let body = body.map_err(|error| AwsError::new("InvalidRequest", error));
        body.and_then(|body| Self::decode(parts, body)).map_err(|error| error.into_reply(Protocol::Ec2))
    }
}

/// A REST call has no name on the wire. Those that we do not know go by their method and path.
fn rest_action(service: &str, method: &Method, path: &str, parameters: &mut Parameters) -> String {
    match (service, method, &path.split('/').collect::<Vec<_>>()[..]) {
        ("eks", &Method::GET, ["", "clusters"]) => "ListClusters".to_owned(),
        ("eks", &Method::GET, ["", "clusters", name]) => {
            parameters.set("name", name);
            "DescribeCluster".to_owned()
        }
        ("eks", &Method::GET, ["", "clusters", _, "pod-identity-associations"]) => {
            "ListPodIdentityAssociations".to_owned()
        }
        ("eks", &Method::GET, ["", "clusters", _, "pod-identity-associations", id]) => {
            parameters.set("associationId", id);
            "DescribePodIdentityAssociation".to_owned()
        }
        ("arc-zonal-shift", &Method::GET, ["", "managedresources", arn]) => {
            parameters
                .set("resourceIdentifier", percent_encoding::percent_decode_str(arn).decode_utf8_lossy());
            "GetManagedResource".to_owned()
        }
        _ => format!("{method} {path}"),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn ok(protocol: Protocol, body: impl ToString) -> Self {
        let content_type = HeaderValue::from_static(match protocol {
            Protocol::Ec2 | Protocol::Query => "text/xml;charset=UTF-8",
            Protocol::Json => "application/x-amz-json-1.1",
            Protocol::RestJson => "application/json",
        });
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, content_type)]);
        Self { status: StatusCode::OK, headers, body: body.to_string() }
    }

    pub fn error(&self) -> Option<AwsError> {
        if self.status.is_success() {
            return None;
        }
        let json = serde_json::from_str::<Value>(&self.body).unwrap_or_default();
        let xml = Element::parse(&self.body).unwrap_or_default();
        let error = if let Some(error) = [xml.all("Errors/Error"), xml.all("Error")].concat().first() {
            AwsError::new(error.text("Code"), error.text("Message"))
        } else if let Some(code) =
            json["__type"].as_str().or_else(|| self.headers.get(ERROR_TYPE)?.to_str().ok())
        {
            AwsError::new(code, json["message"].as_str().unwrap_or_default())
        } else {
            AwsError::internal("moto cannot answer this call; see moto.log")
        };
        Some(error.with_status(self.status.as_u16()))
    }

    pub fn into_json(self) -> AwsResult<Value> {
        self.error().map_or_else(|| Ok(serde_json::from_str(&self.body).unwrap_or_default()), Err)
    }

    pub fn into_xml(self) -> AwsResult<Element> {
        self.error().map_or_else(|| Element::parse(&self.body).map_err(AwsError::internal), Err)
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        (self.status, self.headers, self.body).into_response()
    }
}

/// A body that fails, which makes the server close the connection.
pub fn dropped_connection() -> Response {
    let failure = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("lost reply"))]);
    Body::from_stream(failure).into_response()
}

pub(crate) type AwsResult<T> = Result<T, AwsError>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub(crate) struct AwsError {
    pub code: String,
    pub message: String,
    status: u16,
}

impl AwsError {
    pub fn new(code: &str, message: impl ToString) -> Self {
        Self { code: code.to_owned(), message: message.to_string(), status: 400 }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new("InvalidParameterValue", message)
    }

    pub fn combination(message: impl ToString) -> Self {
        Self::new("InvalidParameterCombination", message)
    }

    /// Valid in AWS, but not emulated.
    pub fn unsupported(what: &str) -> Self {
        Self::new("UnsupportedOperation", format!("the sandbox does not emulate {what}"))
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new("InternalError", format!("sandbox: {cause:#}")).with_status(500)
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn into_reply(self, protocol: Protocol) -> Reply {
        let error = Element::record("Error", &[("Code", &self.code), ("Message", &self.message)]);
        let id = uuid::Uuid::new_v4();
        let body = match protocol {
            Protocol::Ec2 => {
                format!("<Response><Errors>{error}</Errors><RequestID>{id}</RequestID></Response>")
            }
            Protocol::Query => {
                let error =
                    error.with(Element::leaf("Type", if self.status < 500 { "Sender" } else { "Receiver" }));
                format!("<ErrorResponse>{error}<RequestId>{id}</RequestId></ErrorResponse>")
            }
            Protocol::Json => json!({"__type": self.code, "message": self.message}).to_string(),
            Protocol::RestJson => json!({"message": self.message}).to_string(),
        };
        let mut reply = Reply::ok(protocol, body);
        reply.status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        if let (Protocol::RestJson, Ok(code)) = (protocol, HeaderValue::from_str(&self.code)) {
            reply.headers.insert(ERROR_TYPE, code);
        }
        reply
    }
}
