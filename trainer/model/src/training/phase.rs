//! The phases of training, and what each reports.

use mcnoc_schemas::config::TrainSettings;
use serde::{Deserialize, Serialize};

use crate::mcnoc::Terms;

/// What a stretch of training fits.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// All three modules, as in the paper.
    Joint,
    /// The template generator, to people's captions.
    Template,
    /// The template generator, to CIDEr-D, by self-critical sequence training.
    Critic,
    /// The CRF and the position attention, over a template generator that stays as it is.
    Reasoning,
}

impl Phase {
    /// Whether the manual has a part in it.
    pub fn fits_reasoning(self) -> bool {
        matches!(self, Self::Joint | Self::Reasoning)
    }

    /// Whether text without photos has a part in it.
    pub fn learns_from_text(self) -> bool {
        matches!(self, Self::Joint | Self::Template)
    }

    /// How many steps it takes.
    pub fn steps(self, settings: &TrainSettings, steps_an_epoch: usize) -> usize {
        let most = if settings.steps > 0 { settings.steps } else { usize::MAX };
        match self {
            Self::Joint | Self::Template if settings.steps > 0 => settings.steps,
            Self::Joint | Self::Template => settings.epochs * steps_an_epoch,
            Self::Critic => most.min(settings.critic_epochs * steps_an_epoch),
            Self::Reasoning => most.min(settings.reasoning_epochs * steps_an_epoch),
        }
    }

    /// The weights of Eq. 12, and 0 for a term that it does not fit.
    pub(crate) fn loss_weights(self, settings: &TrainSettings) -> Terms<f64> {
        Terms {
            template: if self == Self::Reasoning { 0.0 } else { settings.template_weight },
            reasoning: if self.fits_reasoning() { settings.reasoning_weight } else { 0.0 },
            position: if self.fits_reasoning() { settings.position_weight } else { 0.0 },
        }
    }
}

/// The three terms of Eq. 12 on one batch, before their weights. One that was not fitted is left out.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Losses {
    /// L_tg, a caption.
    pub template: Option<f32>,
    /// L_nor, an image.
    pub reasoning: Option<f32>,
    /// L_cr, a caption that names a masked class, if any does.
    pub position: Option<f32>,
    /// In self-critical training, the mean CIDEr-D of the samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward: Option<f32>,
}
