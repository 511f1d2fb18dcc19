//! Collections, searching and JSON.

use itertools::Itertools;
use serde_json::{Value, json};

cases! {
    fn itertools[128](log, values: [u8; 7]) {
        let values = || values.into_iter();
        same!(log;
            values().tuple_windows().map(|(a, b)| a ^ b).collect_vec(), values().minmax().into_option(),
            values().dedup().interleave(values().rev()).collect_vec(), values().take(4).combinations(2).collect_vec(),
            values().unique().join(","), values().chunk_by(|x| x % 2).into_iter().count(),
        );
    }

    fn hashbrown[128](log, keys: [u64; 40]) {
        let mut map: hashbrown::HashMap<_, _> = keys.into_iter().zip(0u8..).collect();
        map.retain(|key, _| key % 3 != 0);
        same!(log; map.len(), map.keys().max());
        keys.iter().for_each(|key| same!(log; map.get(key)));
    }

    fn memchr[512](log, bytes: [u8; 200], from: u8, needle: [u8; 3]) {
        let ([a, b, c], haystack) = (needle, &bytes[usize::from(from) % 200..]);
        same!(log;
            memchr::memchr(a, haystack), memchr::memrchr2(a, b, haystack), memchr::memchr3(a, b, c, haystack),
            memchr::memchr_iter(a, haystack).count(), memchr::memmem::find(haystack, &bytes[150..154]),
        );
    }

    fn aho_corasick[16](log, letters: [u8; 60]) {
        let text = letters.map(|letter| b'a' + letter % 3);
        let words = aho_corasick::AhoCorasick::new([&text[..3], &text[20..22], b"cab"]).unwrap();
        words.find_iter(&text).for_each(|found| same!(log; found.start(), found.pattern().as_u32()));
    }

    fn serde_json[128](log, x: f64, n: i64, letter: char, cut: u8) {
        let text = json!({ "x": x, "list": [n, null, true], "text": letter.to_string() }).to_string();
        let value: Value = serde_json::from_str(&text).unwrap();
        let broken = serde_json::from_slice::<Value>(&text.as_bytes()[..usize::from(cut) % 20]);
        same!(log; text, value["list"][0].as_i64(), value["text"].as_str(), broken.unwrap_err().to_string());
        exact!(log; value["x"].as_f64().unwrap_or(0.0));
    }
}
