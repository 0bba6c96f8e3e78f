//! Names of uploads. A delete token follows from the upload and an id from its token, so no
//! secret is stored, replicas need not agree on anything, and a retry lands in the same place.

use std::fmt;

use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id([u8; 16]);

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
    }

    /// The upload that `delete_token` deletes.
    pub fn of(delete_token: &str) -> Self {
        Self(derive("stackglass id", &[delete_token.as_bytes()]))
    }

    /// Enough to find it in the store, and too little to fetch it.
    pub fn for_log(self) -> String {
        hex::encode(&self.0[..4])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

/// `key` is a secret and `digest` the SHA-256 of the body, so an id never names other bytes.
pub fn delete_token(key: &[u8], digest: &[u8; 32]) -> String {
    hex::encode(derive("stackglass delete token", &[digest, key]))
}

fn derive(purpose: &str, parts: &[&[u8]]) -> [u8; 16] {
    let digest =
        parts.iter().fold(Sha256::new_with_prefix(purpose), Sha256::chain_update).finalize();
    std::array::from_fn(|index| digest[index])
}
