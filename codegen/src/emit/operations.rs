//! `operations.rs`, with a typed function for each call, and `lib.rs`, which offers them to the runtime.

use anyhow::Result;
use heck::ToUpperCamelCase;
use proc_macro2::TokenStream;
use quote::quote;

use super::rust;
use crate::names;
use crate::resolve::{Member, Normalize, Operation, Service};

pub fn file(service: &Service) -> Result<String> {
    let sdk = rust::sdk_crate(service);
    let imports = quote! {
        use #sdk::Client;
        use keelson_runtime::aws::Failure;
        use keelson_runtime::convert::{self, BoxFuture};
        use serde::{Deserialize, Serialize};
        use serde_json::Value;
    };
    let arms = service.operations.iter().map(|operation| {
        let (name, method) = (&operation.name, rust::ident(&operation.method));
        match operation.removed.as_slice() {
            [] => quote!(#name => convert::exchange(client, input, #method),),
            removed => quote!(#name => convert::exchange_without(&[#(#removed),*], client, input, #method),),
        }
    });
    let send = quote! {
        pub fn send<'a>(client: &'a Client, operation: &str, input: Value) -> BoxFuture<'a, Result<Value, Failure>> {
            match operation {
                #(#arms)*
                other => convert::unknown_operation(other),
            }
        }
    };
    let calls = service.operations.iter().flat_map(|operation| call(service, operation));
    let parts = [
        imports,
        quote!(
            use crate::types;
        ),
        send,
    ]
    .into_iter()
    .chain(calls);
    rust::file("The calls that the kinds make, with the members that they use.", parts)
}

fn call(service: &Service, operation: &Operation) -> [TokenStream; 3] {
    let [input, output] = ["Input", "Output"].map(|side| rust::ident(&format!("{}{side}", operation.name)));
    let fields = |members: &[Member]| -> TokenStream {
        let field = |member: &Member| {
            let (name, json) = (rust::ident(&member.rust), &member.json);
            let rename = (name != json).then(|| quote!(#[serde(rename = #json)]));
            let r#type = rust::r#type(service, &quote!(types::), &member.r#type);
            quote!(#rename #name: Option<#r#type>,)
        };
        members.iter().map(field).collect()
    };
    let (input_fields, output_fields) = (fields(&operation.input), fields(&operation.output));
    let method = rust::ident(&operation.method);
    let setters = operation.input.iter().map(|member| rust::setter(&quote!(input), member));
    let send = quote!(client.#method() #(#setters)* .send().await?);
    let members = operation.output.iter().map(|member| rust::initializer(&quote!(output), member));
    let (reply, output, body) = if operation.output.is_empty() {
        (quote!(), quote!(()), quote!(#send; Ok(())))
    } else {
        let reply = quote!(#[derive(Serialize)] struct #output { #output_fields });
        let keep = operation.output.iter().any(rust::is_received).then(|| quote!(let output =));
        (reply, quote!(#output), quote!(#keep #send; Ok(#output { #(#members)* })))
    };
    let allow = rust::allow_deprecated(operation.input.iter().chain(&operation.output));
    [
        quote!(#[derive(Deserialize)] struct #input { #input_fields }),
        reply,
        quote!(#allow async fn #method(client: &Client, input: #input) -> Result<#output, Failure> { #body }),
    ]
}

pub fn root(service: &Service) -> Result<String> {
    let (sdk, name) = (rust::sdk_crate(service), rust::ident(&service.name.to_upper_camel_case()));
    let modules: Vec<_> = service.kinds.iter().map(|kind| rust::ident(&names::snake(&kind.name))).collect();
    let mut fields = service.kinds.iter().flat_map(|kind| &kind.fields);
    let refines = service.kinds.iter().flat_map(|kind| &kind.lookups).any(|lookup| lookup.refine.is_some());
    let hooks =
        (refines || fields.any(|field| matches!(field.normalize, Some(Normalize::Hook(_))))).then(|| {
            quote!(
                mod hooks;
            )
        });
    let parts = [
        quote!(#(pub mod #modules;)* pub mod types;),
        quote!(#hooks mod operations;),
        quote! {
            use keelson_runtime::aws::{Aws, Failure, Service};
            use keelson_runtime::convert::BoxFuture;
            use keelson_runtime::kind::Kind;
            use serde_json::Value;
        },
        quote!(pub static KINDS: &[&Kind] = &[#(&#modules::KIND),*];),
        quote! {
            /// Sends the calls of every kind here. Give it to a `Manager` together with one of them.
            pub struct #name { aws: Aws, client: #sdk::Client }
        },
        quote! {
            impl #name {
                pub fn new(aws: Aws) -> Self { Self { client: #sdk::Client::new(aws.config()), aws } }
            }
        },
        quote! {
            impl Service for #name {
                fn aws(&self) -> &Aws { &self.aws }
                fn send(&self, operation: &str, input: Value) -> BoxFuture<'_, Result<Value, Failure>> {
                    operations::send(&self.client, operation, input)
                }
            }
        },
    ];
    rust::file(
        &format!(
            "The kinds of {}. They must not know Kubernetes. Only `hooks/` is written by hand.",
            service.group
        ),
        parts,
    )
}
