//! mimalloc for small blocks, on which glibc spends a sixth of a busy daemon's time, and the system for large ones.
//!
//! sled sets up 22 MB of zeroed tables that it never uses. Those stay untouched only if the compiler sees that they come
//! from `malloc`, and can ask for `calloc` in its place. The memory rows of `make bench` show whether it does.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

pub(crate) const LARGE_BYTES: usize = 512 << 10;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

macro_rules! by_size {
    ($bytes:expr, $($call:tt)*) => {
        if $bytes < LARGE_BYTES { MiMalloc.$($call)* } else { System.$($call)* }
    };
}

// SAFETY: a block's size says which allocator has made it, and callers give that size with the block. One that changes
// sides is copied. Everything else is passed on under the same contract.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for BySize {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { by_size!(layout.size(), alloc(layout)) }
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { by_size!(layout.size(), alloc_zeroed(layout)) }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { by_size!(layout.size(), dealloc(block, layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        unsafe {
            if (layout.size() < LARGE_BYTES) == (bytes < LARGE_BYTES) {
                return by_size!(bytes, realloc(block, layout, bytes));
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, bytes.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
