//! Bytes, numbers and dates in other forms.

use std::io::{Read, Write};

use base64::prelude::*;
use byteorder::{BigEndian, ReadBytesExt};
use chrono::{DateTime, Datelike};

cases! {
    fn base64[32](log, bytes: [u8; 100]) {
        let text = BASE64_STANDARD.encode(bytes);
        same!(log; text, BASE64_STANDARD.decode(&text).ok());
    }

    fn byteorder[32](log, bytes: [u8; 6]) {
        let mut rest = &bytes[..];
        same!(log; rest.read_u32::<BigEndian>().ok(), rest.read_u32::<BigEndian>().ok());
    }

    fn chrono[32](log, seconds: u32) {
        let time = DateTime::from_timestamp(seconds.into(), 0).unwrap();
        same!(log; time.to_rfc3339(), time.weekday(), time.iso_week().week());
    }

    fn flate2[4](log, pattern: [u8; 20]) {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(&pattern.repeat(9)).unwrap();
        let (packed, mut unpacked) = (encoder.finish().unwrap(), Vec::new());
        flate2::bufread::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
        same!(log; packed, unpacked);
    }

    fn hex[32](log, bytes: [u8; 9]) {
        same!(log; hex::encode(bytes), hex::decode(hex::encode_upper(bytes)).ok());
    }

    fn itoa[32](log, number: i128) {
        same!(log; itoa::Buffer::new().format(number));
    }

    fn percent_encoding[32](log, bytes: [u8; 9]) {
        let text = String::from_iter(percent_encoding::percent_encode(&bytes, percent_encoding::NON_ALPHANUMERIC));
        same!(log; text, Vec::from_iter(percent_encoding::percent_decode_str(&text)));
    }

    fn uuid[32](log, bits: u128) {
        let mut buffer = uuid::Uuid::encode_buffer();
        let text = &*uuid::Uuid::from_u128(bits).hyphenated().encode_lower(&mut buffer);
        same!(log; text, uuid::Uuid::try_parse(text).ok());
    }

    fn zmij[256](log, number: f64) {
        same!(log; zmij::Buffer::new().format(number));
    }
}
