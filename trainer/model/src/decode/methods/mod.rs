//! The ways to put novel objects into a caption (the paper's Table 6, and its baselines).

mod constrained;
mod copy;
mod interface;
mod plain;
mod reconstruct;
mod replace;

use mcnoc_schemas::config::Method;

pub(super) use interface::{DecodingMethod, Plan, Template};

pub(super) fn named(method: Method) -> &'static dyn DecodingMethod {
    match method {
        Method::Plain => &plain::Plain,
        Method::Constrained => &constrained::Constrained,
        Method::Copy => &copy::CopyMechanism,
        Method::Replace => &replace::Replace,
        Method::Reconstruct => &reconstruct::Reconstruct,
    }
}
