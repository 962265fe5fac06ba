//! No frame makes a decoder panic, and what one accepts can be sent on.

#![no_main]

use gleaner_protocol::{
    FromAgent, ToAgent,
    transport::{Reply, Request, UploadPart, decode, encode},
};

macro_rules! try_as {
    ($bytes:expr, $($message:ty),+) => {$(
        if let Ok(message) = decode::<$message>($bytes) {
            let again = encode(&message).expect("a decoded message encodes");
            assert!(decode::<$message>(&again).is_ok());
        }
    )+};
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    try_as!(bytes, Request, Reply, UploadPart, ToAgent, FromAgent);
});
