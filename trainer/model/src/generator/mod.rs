//! Template Generation (Figure 2). The paper allows any captioner here. Each generator is one file, and the rest of the
//! model sees only the traits of `interface`.

mod gpt2;
mod interface;
mod prompted;
pub(crate) mod sampling;
mod smolvlm;
mod updown;

pub(crate) use gpt2::Gpt2;
pub(crate) use interface::{
    Conventions, LanguageModel, NextTokens, NovelToken, Prefix, Regions, Row, SceneReader, TemplateGenerator,
};
pub(crate) use smolvlm::SmolVlm;
pub(crate) use updown::UpDown;

use crate::spec::{GeneratorSpec, ModelSpec};

impl ModelSpec {
    /// How its generator is cued and decoded.
    pub(crate) fn conventions(&self) -> &dyn Conventions {
        match &self.generator {
            GeneratorSpec::UpDown(updown) => updown,
            GeneratorSpec::Gpt2(gpt2) => &**gpt2,
            GeneratorSpec::SmolVlm(smolvlm) => &**smolvlm,
        }
    }
}

/// Evaluates `$body` with `$new` bound to the function that makes the untrained generator of `$spec`. It is a macro
/// because `$body` has other types for each generator.
macro_rules! with_generator {
    ($spec:expr, $new:ident => $body:expr) => {
        match &$spec.generator {
            $crate::spec::GeneratorSpec::UpDown(_) => {
                let $new = $crate::generator::UpDown::new;
                $body
            }
            $crate::spec::GeneratorSpec::Gpt2(gpt2) => {
                let $new = |spec: &_, init: &mut _| $crate::generator::Gpt2::new(gpt2, spec, init);
                $body
            }
            $crate::spec::GeneratorSpec::SmolVlm(smolvlm) => {
                let $new = |spec: &_, init: &mut _| $crate::generator::SmolVlm::new(smolvlm, spec, init);
                $body
            }
        }
    };
}
pub(crate) use with_generator;
