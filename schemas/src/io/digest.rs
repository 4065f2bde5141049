//! SHA-256 of settings and names.

use sha2::{Digest, Sha256};

/// The digest of `hasher`, in hexadecimal.
pub fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Their SHA-256, in hexadecimal.
pub fn of_bytes(bytes: impl AsRef<[u8]>) -> String {
    hex(Sha256::new_with_prefix(bytes))
}

/// A sort key that shuffles names by `seed`. A name's key does not depend on the other names,
/// so a smaller sample always lies inside a larger one.
pub fn seeded_rank(seed: u64, name: &str) -> String {
    of_bytes(format!("{seed} {name}"))
}
