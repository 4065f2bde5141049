//! The ways to put novel objects into a caption (the paper's Table 6, and its baselines).

mod constrained;
mod copy;
mod interface;
mod plain;
mod reconstruct;
mod replace;

use mcnoc_schemas::config::Method;
use mcnoc_schemas::{Error, Result};

use crate::spec::ModelSpec;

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

impl ModelSpec {
    /// For a user who names none.
    pub fn usual_method(&self) -> Method {
        if self.takes_cues() { Method::Copy } else { Method::Constrained }
    }

    /// Fails if the model was not trained for `method`.
    pub fn check_method(&self, method: Method) -> Result<()> {
        let method = named(method);
        let refuse = |problem, remedy| Err(Error::setting("decode.method", problem, remedy));
        if method.needs_cues() && !self.takes_cues() {
            let remedy = "choose `reconstruct` or `constrained`, or train with model.copy_share above 0";
            return refuse("the model was trained without the copy mechanism", remedy);
        }
        if method.needs_positions() && self.masked().is_empty() {
            let remedy = "choose `constrained`, or train with model.masked_classes above 0";
            return refuse("the model has no masked class, so its position attention is untrained", remedy);
        }
        Ok(())
    }
}
