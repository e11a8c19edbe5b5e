//! The generator on made-up services. `generate` and `shapes` call the library, and the others run `cargo codegen` in a checkout.
#![cfg(test)]

mod broken;
mod bump;
mod compat;
mod fixture;
mod formats;
mod generate;
mod manual;
mod new;
mod shapes;
