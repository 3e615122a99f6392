//! Server-sent events from a stream that has no end, of which no one event may be too large.

use std::{
    future::ready,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sse_stream::{Sse, SseStream};

/// They end at the first error, and once more than `most` bytes have come without an event.
pub fn bounded_events(chunks: impl Stream<Item = io::Result<Bytes>>, most: usize) -> impl Stream<Item = Sse> {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counted = unparsed.clone();
    let chunks = chunks.map(move |chunk| {
        let chunk = chunk?;
        (counted.fetch_add(chunk.len(), Relaxed) <= most).then_some(chunk).ok_or(io::Error::other("too large"))
    });
    let events = SseStream::from_bytes_stream(chunks).inspect(move |_| unparsed.store(0, Relaxed));
    events.scan((), |(), event| ready(event.ok()))
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};

    use super::*;

    #[test]
    fn many_small_events_pass_and_an_endless_one_ends_the_stream() {
        let chunks = stream::repeat("data: a\n\n").take(1000).chain(stream::repeat("data: more\n"));
        let events = bounded_events(chunks.map(|chunk| Ok(chunk.into())), 100);
        assert_eq!(events.count().now_or_never(), Some(1000));
    }
}
