//! Unicode, parsing and the comparison of strings.

use heck::ToSnakeCase;
use nom::Parser;
use nom::character::complete::{char, u8};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Text with capitals, accents that combine, and wide characters.
#[inline(never)]
fn words(picks: [u8; 12]) -> String {
    const LETTERS: [char; 8] = ['a', 'B', ' ', 'é', '\u{301}', '名', 'e', '\u{1f9f5}'];
    picks.iter().map(|pick| LETTERS[usize::from(pick % 8)]).collect()
}

/// Three digits with dots between them.
fn version(digits: [u8; 3]) -> String {
    let [a, b, c] = digits.map(|digit| char::from(b'0' + digit % 10));
    String::from_iter([a, '.', b, '.', c])
}

cases! {
    fn heck[32](log, picks: [u8; 12]) {
        same!(log; words(picks).to_snake_case());
    }

    fn nom[32](log, digits: [u8; 3]) {
        let text = version(digits);
        let parsed: nom::IResult<_, _> = nom::multi::separated_list1(char('.'), u8).parse(&*text);
        same!(log; parsed.ok());
    }

    fn semver[32](log, digits: [u8; 3]) {
        let (version, wanted) = (semver::Version::parse(&version(digits)), semver::VersionReq::parse(">=1.2, <5"));
        same!(log; version.ok().zip(wanted.ok()).map(|(version, wanted)| wanted.matches(&version)));
    }

    fn strsim[32](log, a: [u8; 12], b: [u8; 12]) {
        same!(log; strsim::levenshtein(&words(a), &words(b)));
        exact!(log; strsim::jaro_winkler(&words(a), &words(b)));
    }

    fn unicode_normalization[32](log, picks: [u8; 12]) {
        same!(log; String::from_iter(words(picks).nfc()));
    }

    fn unicode_segmentation[32](log, picks: [u8; 12]) {
        same!(log; words(picks).graphemes(true).count());
    }

    fn unicode_width[32](log, picks: [u8; 12]) {
        same!(log; words(picks).width());
    }
}
