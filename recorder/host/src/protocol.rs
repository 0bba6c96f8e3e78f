//! What the host and its clients agree on. docs/hosting.md describes it for other clients.

use serde::{Deserialize, Serialize};

/// Uploads are posted here, and each is then found below it. Relative to the host's URL.
pub const PROFILES: &str = "api/profiles";

/// The type of a `.glass` file. A share URL that is asked for it leads to the bytes.
pub const MEDIA_TYPE: &str = "application/x-stackglass";

/// A secret of the uploader's. The same bytes under the same key are the same upload.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// The URL that the client sent an upload to. It shows the host a proxy that leaves no other sign.
pub const ADDRESSED_TO: &str = "stackglass-addressed-to";

/// The query string of an upload.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UploadParameters {
    /// How long to keep it, such as `7d`.
    pub expires: Option<String>,
}

/// The answer to an upload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    pub url: String,
    pub delete_token: String,
    /// In seconds since 1970.
    pub expires: Option<u64>,
}

/// The clock of [`Receipt::expires`].
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// A new secret of 128 bits, in hexadecimal.
pub fn secret() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
