//! A token: where the coordinator is, how to know it, and a secret that admits the holder.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    str::FromStr,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::{
    digest::{SHA256, digest},
    rand::{SystemRandom, generate},
};
use rkyv::{Archive, Deserialize, Serialize};

use super::{Error, Result};

/// The digit is the format's version.
const PREFIX: &str = "gleaner1.";
const CHECK_BYTES: usize = 4;
const MOST_TEXT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Role {
    Agent,
    Client,
    /// A client that may also make tokens.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Agent => "agent",
            Self::Client => "client",
            Self::Admin => "admin",
        })
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
        let roles = [Self::Agent, Self::Client, Self::Admin];
        roles.into_iter().find(|role| role.to_string() == name).ok_or("the roles are agent, client and admin")
    }
}

/// A SHA-256 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Fingerprint(pub [u8; 32]);

impl Fingerprint {
    pub fn of(bytes: &[u8]) -> Self {
        let hash = digest(&SHA256, bytes);
        Self(std::array::from_fn(|index| hash.as_ref()[index]))
    }

    /// Enough of it to name a file.
    pub fn short(&self) -> String {
        self.0[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

#[derive(Clone, PartialEq)]
pub struct Token {
    pub addresses: Vec<String>,
    /// Of the coordinator's CA certificate.
    pub authority: Fingerprint,
    pub secret: [u8; 16],
}

impl Token {
    pub fn new(addresses: Vec<String>, authority: Fingerprint) -> Result<Self> {
        Ok(Self { addresses, authority, secret: generate(&SystemRandom::new()).map_err(Error::tls)?.expose() })
    }

    /// From what a person gave: the token, `-` for a line of standard input, or `@FILE`.
    pub fn read(given: &str) -> Result<Self> {
        fn first_line(from: impl Read) -> io::Result<String> {
            BufReader::new(from.take(MOST_TEXT_BYTES)).lines().next().unwrap_or(Ok(String::new()))
        }
        let (source, line) = match given.strip_prefix('@') {
            Some(path) => (path, File::open(path).and_then(first_line)),
            None if given == "-" => ("standard input", first_line(io::stdin())),
            None => return given.parse(),
        };
        line.map_err(|cause| Error::File(source.into(), cause.to_string()))?.parse()
    }

    /// The text to hand out. `Display` is left out so that no log can print it by accident.
    pub fn reveal(&self) -> String {
        let mut bytes = [&self.authority.0[..], &self.secret, self.addresses.join(",").as_bytes()].concat();
        bytes.extend_from_slice(&Fingerprint::of(&bytes).0[..CHECK_BYTES]);
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let bytes = URL_SAFE_NO_PAD.decode(text.trim().strip_prefix(PREFIX)?).ok()?;
            let (body, check) = bytes.split_last_chunk::<CHECK_BYTES>()?;
            let (authority, rest) = body.split_first_chunk()?;
            let (secret, addresses) = rest.split_first_chunk()?;
            let addresses = std::str::from_utf8(addresses).ok()?.split(',').map(str::to_owned).collect();
            let token = Self { addresses, authority: Fingerprint(*authority), secret: *secret };
            Fingerprint::of(body).0.starts_with(check).then_some(token)
        };
        parse().ok_or(Error::Token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_its_text_and_no_part_of_it_passes_for_one() {
        let token = Token::new(vec!["lab:7420".into(), "127.0.0.1:7420".into()], Fingerprint::of(b"ca")).unwrap();
        let text = token.reveal();
        assert!(format!(" {text}\n").parse::<Token>().unwrap() == token);
        assert!((0..text.len()).all(|end| text[..end].parse::<Token>().is_err()));
    }
}
