//! Noticing that a load would now come out differently.
//!
//! Only directories are watched, never files, because editors save by replacing the file. None is watched
//! recursively, so build output and node_modules cost nothing.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::{sync::Notify, time::timeout};

use crate::{Footprint, reader::is_ignored};

/// One save is several events; it is over when they stop for this long.
const QUIET: Duration = Duration::from_millis(15);
/// A file that never stops changing still gets loaded.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub struct Watcher {
    shared: Arc<Shared>,
    _watches: RecommendedWatcher,
}

struct Shared {
    footprint: Footprint,
    /// The directories that lead to the footprint, whether or not they exist.
    dirs: BTreeSet<PathBuf>,
    changed: Notify,
    /// One of `dirs` came, went or moved, so the watches no longer match them.
    outdated: AtomicBool,
}

impl Watcher {
    /// Changes made before this returns go unseen, so load again afterwards.
    pub fn new(footprint: Footprint) -> notify::Result<Self> {
        let parents = footprint.files.iter().chain(&footprint.listed).filter_map(|path| path.parent());
        let mut dirs: BTreeSet<_> = parents.chain(footprint.listed.iter().map(PathBuf::as_path)).collect();
        // The directory above tells when one of these is made again.
        let above: Vec<_> = dirs.iter().filter_map(|dir| dir.ancestors().skip(1).find(|dir| dir.is_dir())).collect();
        let watched: BTreeSet<_> = dirs.iter().chain(&above).filter(|dir| dir.is_dir()).map(PathBuf::from).collect();
        dirs.extend(dirs.clone().into_iter().flat_map(Path::ancestors));
        let dirs = dirs.into_iter().map(PathBuf::from).collect();

        let shared = Arc::new(Shared { footprint, dirs, changed: Notify::new(), outdated: AtomicBool::new(false) });
        let receiver = shared.clone();
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watches = RecommendedWatcher::new(move |event| receiver.receive(event), config)?;
        for dir in watched {
            match watches.watch(&dir, RecursiveMode::NonRecursive) {
                Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => return Err(error),
                // It is gone or closed to us. If that matters, the load says so.
                Ok(()) | Err(_) => {}
            }
        }
        Ok(Self { shared, _watches: watches })
    }

    /// Whether this still sees every change to `footprint`.
    pub fn covers(&self, footprint: &Footprint) -> bool {
        self.shared.footprint == *footprint && !self.shared.outdated.load(Ordering::Relaxed)
    }

    /// Waits for a change, and for the save that made it to finish.
    pub async fn changed(&self) {
        self.shared.changed.notified().await;
        let settle = async { while timeout(QUIET, self.shared.changed.notified()).await.is_ok() {} };
        let _ = timeout(LONGEST_WAIT, settle).await;
    }
}

impl Shared {
    fn receive(&self, event: notify::Result<Event>) {
        let paths = event.as_ref().ok().filter(|event| !event.need_rescan()).map(|event| &event.paths);
        // When events were lost, anything may have happened.
        if paths.is_none_or(|paths| paths.iter().any(|path| self.dirs.contains(path))) {
            self.outdated.store(true, Ordering::Relaxed);
            self.changed.notify_one();
        } else if paths.into_iter().flatten().any(|path| self.is_content(path)) {
            self.changed.notify_one();
        }
    }

    fn is_content(&self, path: &Path) -> bool {
        let is_listed = path.parent().is_some_and(|dir| self.footprint.listed.contains(dir));
        self.footprint.files.contains(path)
            || is_listed && path.file_name().is_some_and(|name| !is_ignored(&name.to_string_lossy()))
    }
}
