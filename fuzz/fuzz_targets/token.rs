//! No text makes the token parser panic, and a token survives being written out.

#![no_main]

use gleaner_protocol::transport::{Fingerprint, Token};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    for text in [text.to_string(), format!("gleaner1.{text}")] {
        if let Ok(token) = text.parse::<Token>() {
            assert_eq!(token.reveal(), text.trim());
        }
    }

    // A fuzzer cannot guess the checksum, so what lies behind it is reached through a real token.
    let addresses = text.split(',').map(str::to_owned).collect();
    let token = Token { addresses, authority: Fingerprint::of(bytes), secret: [7; 16] };
    assert!(token.reveal().parse::<Token>().is_ok_and(|parsed| parsed == token));
});
