//! Copying a store while it is in use, and making a store of such a copy.
//!
//! Everything is copied as it is found, and then whatever has changed meanwhile is copied again with all writes held
//! back. So a backup is the store as a crash at that last moment would have left it.

mod archive;
mod restore;
mod rotation;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use jiff::Timestamp;

use self::archive::{Name, Reader, Writer};
pub use self::{
    restore::{Restored, Unpacked},
    rotation::Rotation,
};
use crate::{Error, Parts, Result, Store, files, format, unblock, volume::Item};

fn all_of(content: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.read_to_end(&mut bytes).map(|_| bytes)
}

/// A file with its length now.
fn opened(path: &Path) -> io::Result<Option<(u64, File)>> {
    let file = files::if_found(File::open(path))?;
    file.map(|file| Ok((file.metadata()?.len(), file))).transpose()
}

/// Reads all of a backup, and returns when it was made.
pub async fn verify(file: &Path) -> Result<Timestamp> {
    let file = file.to_owned();
    unblock(move || {
        let reader = Reader::open(&file)?;
        let made_at = reader.made_at;
        reader.each(|_, _| Ok(())).map(|()| made_at)
    })
    .await
}

impl Parts {
    fn copy_to(&self, writer: &mut Writer) -> Result<()> {
        let dir = &self.volume.dir;
        self.volume.start_noting();
        let first_pass =
            self.records.each(|key, value| Ok(writer.put_bytes(&Name::Item(Item::Record(key)), Some(&value?))?));
        let first_pass = first_pass.and_then(|()| {
            for path in ["logs", "blobs"].into_iter().flat_map(|part| files::below(&dir.join(part))) {
                let path = path?;
                let name = Name::Item(Item::File(path.strip_prefix(dir).unwrap_or(&path).into()));
                writer.put(&name, opened(&path)?)?;
            }
            Ok(())
        });
        // Logs only grow, and other files are replaced whole, so a handle and a length keep each as it is now.
        let (touched, still) = self.volume.hold_still();
        first_pass?;
        let (mut records, mut handles) = (Vec::new(), Vec::new());
        for item in touched {
            match &item {
                Item::Record(key) => records.push((self.records.get(key)?, item)),
                // It was deleted and made again, and what is in it now follows.
                Item::File(path) if dir.join(path).is_dir() => handles.push((None, item)),
                Item::File(path) => handles.push((opened(&dir.join(path))?, item)),
            }
        }
        drop(still);
        records.into_iter().try_for_each(|(value, item)| writer.put_bytes(&Name::Item(item), value.as_deref()))?;
        Ok(handles.into_iter().try_for_each(|(content, item)| writer.put(&Name::Item(item), content))?)
    }
}

impl Store {
    /// Returns its size. It replaces an earlier backup, in one step, but no other file. `sealed_key` goes in with it.
    pub async fn back_up(&self, to: &Path, sealed_key: Option<Vec<u8>>) -> Result<u64> {
        let (disk, to, alone) = (self.disk()?, to.to_owned(), self.lease("backup").await?);
        unblock(move || {
            let (_alone, dir) = (alone, to.parent().unwrap_or(&to));
            if to.exists() && Reader::open(&to).is_err() {
                return Err(Error::Backup(format!("{} exists and is not a backup, so it is left alone", to.display())));
            }
            let unwritable = |why: io::Error| match why.kind() {
                io::ErrorKind::NotFound => Error::Backup(format!("there is no directory {}", dir.display())),
                kind => Error::Backup(format!("{} cannot be written: {kind}", to.display())),
            };
            let file = tempfile::NamedTempFile::new_in(dir).map_err(unwritable)?;
            let mut writer = Writer::new(file.as_file(), format::of(&disk.volume.dir)?)?;
            sealed_key.iter().try_for_each(|key| writer.put_bytes(&Name::VaultKey, Some(key)))?;
            disk.copy_to(&mut writer)?;
            writer.finish()?;
            let bytes = file.persist(&to).map_err(io::Error::from)?.metadata()?.len();
            Ok(files::sync_dir(dir).map(|()| bytes)?)
        })
        .await
    }
}
