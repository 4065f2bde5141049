//! Follows redirects by hand. reqwest compares a hop only with the one before it, so it would hand the token to
//! another host that redirects once more to itself.

use reqwest::Url;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::LOCATION;

use crate::failure::{Failure, broken};

/// A longer chain is taken for a circle.
const MOST_HOPS: usize = 10;

/// Sends `request` to `url`, and on to wherever that redirects for as long as `follows` agrees. The token goes only
/// to the scheme, host and port of `url` itself.
pub(crate) fn send_following(
    url: &str,
    bearer_token: Option<&str>,
    request: impl Fn(Url) -> RequestBuilder,
    follows: impl Fn(&Response) -> bool,
) -> Result<Response, Failure> {
    let no_address = || Failure::Lasting("it is no web address".to_owned());
    let mut address = Url::parse(url).map_err(|_| no_address())?;
    let first_origin = address.origin();
    for _ in 0..=MOST_HOPS {
        let hop = match bearer_token.filter(|_| address.origin() == first_origin) {
            Some(token) => request(address.clone()).bearer_auth(token),
            None => request(address.clone()),
        };
        let response = hop.send().map_err(|cause| if cause.is_builder() { no_address() } else { broken(&cause) })?;
        let location = response.headers().get(LOCATION).map(|value| String::from_utf8_lossy(value.as_bytes()));
        match location.filter(|_| response.status().is_redirection() && follows(&response)) {
            Some(location) => address = address.join(&location).map_err(|_| no_address())?,
            None => return Ok(response),
        }
    }
    Err(Failure::Lasting("it redirects in a circle".to_owned()))
}
