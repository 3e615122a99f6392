//! A backup's format: gzip, round a header and a list of entries.
//!
//! The header is the line `roost-backup 1 FORMAT TIME`. An entry is the line `KIND NAME LENGTH`, that many bytes and a
//! newline, and replaces any earlier one of its name. A LENGTH of `-` deletes. The last line is `end`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::{Component, Path},
};

use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use jiff::Timestamp;

use crate::{Error, FORMAT, Key, Result, volume::Item};

const MAGIC: &str = "roost-backup 1";
const MAX_LINE_BYTES: u64 = 1 << 20;
/// A record is read into memory. No request makes one of this size.
const MAX_RECORD_BYTES: u64 = 256 << 20;

pub(super) enum Name {
    Item(Item),
    /// The vault's key, sealed with a passphrase.
    VaultKey,
}

pub(super) struct Writer<'a>(BufWriter<GzEncoder<&'a File>>);

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, format: u32) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(256 << 10, GzEncoder::new(file, Compression::fast()));
        writeln!(out, "{MAGIC} {format} {:.0}", Timestamp::now()).map(|()| Self(out))
    }

    /// A file that has shrunk meanwhile is padded, and is then sure to come again.
    pub fn put(&mut self, name: &Name, content: Option<(u64, impl Read)>) -> io::Result<()> {
        match name {
            Name::Item(Item::Record(key)) => write!(self.0, "record {}", hex::encode(key.as_bytes())),
            Name::Item(Item::File(path)) => write!(self.0, "file {}", path.display()),
            Name::VaultKey => write!(self.0, "key vault"),
        }?;
        let Some((length, content)) = content else { return writeln!(self.0, " -") };
        writeln!(self.0, " {length}")?;
        io::copy(&mut content.chain(io::repeat(0)).take(length), &mut self.0)?;
        writeln!(self.0)
    }

    pub fn put_bytes(&mut self, name: &Name, bytes: Option<&[u8]>) -> io::Result<()> {
        self.put(name, bytes.map(|bytes| (bytes.len() as u64, bytes)))
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.0, "end")?;
        self.0.into_inner()?.finish()?.sync_data()
    }
}

pub(super) struct Reader {
    source: BufReader<GzDecoder<BufReader<File>>>,
    pub format: u32,
    pub made_at: Timestamp,
}

fn broken() -> Error {
    Error::Backup("the backup is damaged or cut short".into())
}

fn line_of(source: &mut impl BufRead) -> Option<String> {
    let mut line = String::new();
    source.take(MAX_LINE_BYTES).read_line(&mut line).ok()?;
    (line.pop() == Some('\n')).then_some(line)
}

fn entry_of(line: &str) -> Option<(Name, Option<u64>)> {
    let (kind, rest) = line.split_once(' ')?;
    let (name, length) = rest.rsplit_once(' ')?;
    let is_within = |path: &&Path| {
        path.components().all(|part| matches!(part, Component::Normal(_)))
            && (path.starts_with("logs") || path.starts_with("blobs"))
    };
    let name = match kind {
        "record" => Name::Item(Item::Record(Key::from_bytes(&hex::decode(name).ok()?))),
        "file" => Name::Item(Item::File(Some(Path::new(name)).filter(is_within)?.into())),
        "key" => Name::VaultKey,
        _ => return None,
    };
    Some((name, if length == "-" { None } else { Some(length.parse().ok()?) }))
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file =
            File::open(path).map_err(|why| Error::Backup(format!("{} cannot be read: {why}", path.display())))?;
        let mut file = BufReader::with_capacity(32 << 10, file);
        if file.fill_buf().is_ok_and(|start| start.starts_with(MAGIC.as_bytes())) {
            return Err(Error::Backup(format!(
                "{} is a backup that has been unpacked; pack it again with `gzip FILE`, and restore FILE.gz",
                path.display()
            )));
        }
        let mut unpacked = GzDecoder::new(file);
        // No further than the first line, so that damage beyond it is not taken for another kind of file.
        let header = line_of(&mut BufReader::with_capacity(1, &mut unpacked)).and_then(|line| {
            let (format, time) = line.strip_prefix(MAGIC)?.strip_prefix(' ')?.split_once(' ')?;
            format.parse().ok().zip(time.parse().ok())
        });
        match header {
            Some((format @ 1..=FORMAT, made_at)) => {
                Ok(Self { source: BufReader::with_capacity(256 << 10, unpacked), format, made_at })
            }
            Some((found, _)) if found > FORMAT => Err(Error::NewerFormat { found }),
            _ => Err(Error::Backup(format!("{} is not a roost backup", path.display()))),
        }
    }

    /// It succeeds only once gzip's checksum of the whole has been found right.
    pub fn each(mut self, mut visit: impl FnMut(Name, Option<&mut dyn Read>) -> Result<()>) -> Result<()> {
        loop {
            let line = line_of(&mut self.source).ok_or_else(broken)?;
            if line == "end" {
                return self.source.fill_buf().is_ok_and(<[u8]>::is_empty).then_some(()).ok_or_else(broken);
            }
            let (name, length) = entry_of(&line).ok_or_else(broken)?;
            let Some(length) = length else {
                visit(name, None)?;
                continue;
            };
            if length > MAX_RECORD_BYTES && !matches!(name, Name::Item(Item::File(_))) {
                return Err(broken());
            }
            let mut content = self.source.by_ref().take(length);
            let visited = visit(name, Some(&mut content));
            // If the rest cannot be read either, it was the backup that failed and not the disk.
            io::copy(&mut content, &mut io::sink()).map_err(|_| broken())?;
            line_of(&mut self.source).filter(String::is_empty).ok_or_else(broken)?;
            visited?;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_changed_byte_is_noticed_or_changes_nothing(
            entries in prop::collection::vec((any::<Vec<u8>>(), any::<Option<Vec<u8>>>()), 0..5),
            (place, mask, is_cut) in (any::<prop::sample::Index>(), 1..=255_u8, any::<bool>()),
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut writer = Writer::new(file.as_file(), FORMAT).unwrap();
            for (key, value) in &entries {
                writer.put_bytes(&Name::Item(Item::Record(Key::from_bytes(key))), value.as_deref()).unwrap();
            }
            writer.finish().unwrap();
            let read = || {
                let mut found = Vec::new();
                Reader::open(file.path())?.each(|name, content| {
                    let key = if let Name::Item(Item::Record(key)) = name { key.as_bytes().to_vec() } else { vec![] };
                    found.push((key, content.map(super::super::all_of).transpose()?));
                    Ok(())
                })?;
                Result::Ok(found)
            };
            prop_assert_eq!(&read().unwrap(), &entries);
            let mut bytes = std::fs::read(file.path()).unwrap();
            let place = place.index(bytes.len());
            if is_cut { bytes.truncate(place) } else { bytes[place] ^= mask }
            std::fs::write(file.path(), bytes).unwrap();
            prop_assert!(read().map_or(true, |found| found == entries && !is_cut));
        }
    }
}
