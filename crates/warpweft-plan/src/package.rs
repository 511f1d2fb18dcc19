//! Cargo's package ID specifications, such as `git+https://host/repo?tag=v1#name@1.0.0`.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

/// One version of a package, from one source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct PackageId {
    /// The package's name.
    pub name: String,
    /// Its exact version.
    pub version: String,
    /// Where it comes from.
    pub source: Source,
}

/// The origin of a package: a path, a registry or a Git repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// A folder.
    Path(PathBuf),
    /// The URL of a registry's index.
    Registry(String),
    /// A repository's URL, and optionally `branch`, `tag` or `rev` with its value.
    Git(String, Option<(String, String)>),
}

impl TryFrom<String> for PackageId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        PackageId::parse(&text).ok_or(text)
    }
}

impl PackageId {
    fn parse(text: &str) -> Option<PackageId> {
        let decode = |part: &str| percent_decode_str(part).decode_utf8().ok().map(String::from);
        let (location, fragment) = text.rsplit_once('#')?;
        let (kind, url) = location.split_once('+')?;
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let source = match kind {
            "path" => Source::Path(decode(url.strip_prefix("file://")?)?.into()),
            "registry" => Source::Registry(url.into()),
            "sparse" => Source::Registry(location.into()),
            "git" => match query.split_once('=') {
                Some((key, value)) => Source::Git(url.into(), Some((key.into(), decode(value)?))),
                None => Source::Git(url.into(), None),
            },
            _ => return None,
        };
        // The name is left out where the URL ends with it.
        let (name, version) =
            fragment.split_once('@').unwrap_or((url.rsplit('/').next()?, fragment));
        Some(PackageId { name: decode(name)?, version: version.into(), source })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_source_is_read() {
        let tag = Some(("tag".into(), "a/b".into()));
        for (text, source) in [
            ("path+file:///gr%C3%B6%20e/word#1.0.0+x", Source::Path("/grö e/word".into())),
            ("registry+https://host/i#word@1.0.0+x", Source::Registry("https://host/i".into())),
            ("sparse+https://host/#word@1.0.0+x", Source::Registry("sparse+https://host/".into())),
            ("git+ssh://host/word?tag=a%2Fb#1.0.0+x", Source::Git("ssh://host/word".into(), tag)),
        ] {
            let expected = PackageId { name: "word".into(), version: "1.0.0+x".into(), source };
            assert_eq!(PackageId::parse(text), Some(expected));
        }
        assert_eq!(PackageId::parse("word 1.0.0"), None);
    }
}
