//! Proves that a client knows the server's token, without sending it.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::error::{Result, failure};

pub type Nonce = [u8; 32];
pub type Proof = [u8; 32];

pub const TOKEN_VARIABLE: &str = "RDMAPERF_TOKEN";

#[derive(Clone)]
pub struct Token(Vec<u8>);

impl Token {
    /// Ignores what editors and `echo` put around the text. `None` if nothing is left.
    pub fn new(text: &[u8]) -> Option<Self> {
        let token = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        (!token.is_empty()).then(|| Self(token.to_vec()))
    }

    fn mac(&self, nonce: &Nonce) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.chain_update(b"rdmaperf client").chain_update(nonce)
    }

    pub fn prove(&self, nonce: &Nonce) -> Proof {
        self.mac(nonce).finalize().into_bytes().into()
    }

    pub fn accepts(&self, nonce: &Nonce, proof: &Proof) -> bool {
        self.mac(nonce).verify_slice(proof).is_ok()
    }
}

pub fn random<const LENGTH: usize>() -> Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).map_err(|error| failure!("the kernel gave no random bytes: {error}."))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_token_and_one_challenge() {
        let token = Token::new(b"secret").unwrap();
        let proof = Token::new("\u{feff}secret\r\n".as_bytes()).unwrap().prove(&[1; 32]);
        assert!(token.accepts(&[1; 32], &proof));
        assert!(!token.accepts(&[2; 32], &proof));
        assert!(!Token::new(b"Secret").unwrap().accepts(&[1; 32], &proof));
        assert!(Token::new(b" \n").is_none());
    }
}
