//! Making a store of a backup, beside the one in use, and putting it in that one's place at the next start.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use tempfile::TempDir;

use super::{
    all_of,
    archive::{Name, Reader},
};
use crate::{
    Batch, Error, FORMAT, Key, Range, Result, Store, Vault, batch::Change, decode, files, format, unblock,
    volume::Item, writer::Writes,
};

const UNFINISHED: &str = ".restoring";
const WRITES_AT_ONCE: usize = 2000;

/// All of a backup, found whole. It is deleted when it is dropped, unless it has been staged.
pub struct Unpacked {
    pub store: Store,
    pub made_at: Timestamp,
    pub sealed_key: Option<Vec<u8>>,
    format: u32,
    dir: TempDir,
}

/// The directory in which a restored store waits for the next start.
pub struct Restored(PathBuf);

fn unpack(reader: Reader, dir: &Path) -> Result<(Store, Option<Vec<u8>>)> {
    format::set(dir, reader.format)?;
    let (store, mut writes, mut sealed_key) = (Store::open(dir)?, Writes::new(), None);
    let records = store.disk()?.records.clone();
    reader.each(|name, content| {
        match (name, content) {
            (Name::VaultKey, content) => sealed_key = content.map(all_of).transpose()?,
            (Name::Item(Item::File(path)), None) => files::remove(&dir.join(path))?,
            (Name::Item(Item::File(path)), Some(content)) => {
                let path = dir.join(path);
                fs::create_dir_all(path.parent().unwrap_or(dir))?;
                io::copy(content, &mut File::create(path)?)?;
            }
            (Name::Item(Item::Record(key)), content) => {
                let value = content.map(all_of).transpose()?;
                value.as_deref().map(decode::<serde::de::IgnoredAny>).transpose()?;
                let is_large = value.as_ref().is_some_and(|value| value.len() > 64 << 10);
                writes.insert(key, value);
                if is_large || writes.len() == WRITES_AT_ONCE {
                    records.write(&std::mem::take(&mut writes), &[])?;
                    records.tidy(false);
                }
            }
        }
        Ok(())
    })?;
    records.write(&writes, &[])?;
    for entry in walkdir::WalkDir::new(dir).into_iter().flatten() {
        files::if_found(File::open(entry.path()))?.map(|file| file.sync_all()).transpose()?;
    }
    Ok((store, sealed_key))
}

impl Restored {
    pub fn beside(store: &Path) -> Self {
        Self(store.with_added_extension("restored"))
    }

    pub async fn unpack(&self, file: &Path) -> Result<Unpacked> {
        let (file, beside) = (file.to_owned(), self.0.with_file_name(""));
        unblock(move || {
            let (reader, dir) = (Reader::open(&file)?, tempfile::Builder::new().prefix(UNFINISHED).tempdir_in(beside)?);
            let (made_at, format) = (reader.made_at, reader.format);
            unpack(reader, dir.path()).map(|(store, sealed_key)| Unpacked { store, made_at, sealed_key, format, dir })
        })
        .await
    }

    pub fn stage(&self, Unpacked { store, dir, .. }: Unpacked) -> Result<()> {
        drop(store);
        files::remove(&self.0)?;
        fs::rename(dir.path(), &self.0)?;
        Ok(files::sync_dir(&self.0.with_file_name(""))?)
    }

    /// Before the store is opened. The one that was in use is never deleted, and this returns where it has gone.
    pub fn take_up(&self, store: &Path) -> Result<Option<PathBuf>> {
        for entry in fs::read_dir(self.0.with_file_name(""))?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(UNFINISHED.as_bytes()) {
                files::remove(&entry.path())?;
            }
        }
        if !self.0.exists() {
            return Ok(None);
        }
        let aside = store.with_added_extension(format!("before-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ")));
        let moved = files::if_found(fs::rename(store, &aside))?;
        fs::rename(&self.0, store)?;
        files::sync_dir(&self.0.with_file_name(""))?;
        Ok(moved.map(|()| aside))
    }
}

impl Unpacked {
    /// Their names, if they start with `prefix`.
    fn blobs(&self, prefix: &str) -> Result<Vec<String>> {
        let dir = self.dir.path().join("blobs");
        let name = |path: PathBuf| path.strip_prefix(&dir).unwrap_or(&path).to_string_lossy().into_owned();
        Ok(files::below(&dir.join(prefix)).map(|path| path.map(name)).collect::<io::Result<_>>()?)
    }

    /// Opens each secret whose name starts with `prefix`, and seals it anew in the other vault.
    pub async fn reseal(&self, prefix: &str, from: &Vault, to: &Vault) -> Result<()> {
        for blob in self.blobs(&format!("vault/{prefix}"))? {
            from.copy_to(to, blob.trim_start_matches("vault/")).await?;
        }
        Ok(())
    }

    pub async fn copy_blobs(&self, prefix: &str, to: &Store) -> Result<()> {
        for name in self.blobs(prefix)? {
            to.put_blob(&name, self.store.get_blob(&name).await?.unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// `last` goes after all the others, so its presence shows that they are there.
    pub async fn copy_records(&self, prefix: Key, last: Key, to: &Store) -> Result<()> {
        if self.format != FORMAT {
            return Err(Error::Backup("this backup has an older format; restore it, and take another".into()));
        }
        let records = &self.store.disk()?.records;
        let copy = |batch: Batch, key: &Key| {
            let value = records.get(key)?.map_or(Change::Delete, Change::Put);
            Result::Ok(batch.change(key.clone(), value))
        };
        let mut keys = records.keys(&prefix, usize::MAX)?;
        keys.retain(|key| *key != last);
        for page in keys.chunks(Range::PAGE).chain([&[last][..]]) {
            to.commit(page.iter().try_fold(Batch::new(), copy)?).await?;
        }
        Ok(())
    }
}
