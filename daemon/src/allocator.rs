//! mimalloc, since glibc takes a sixth of a busy daemon's time, but the system for sled's large blocks.
//!
//! sled sets up 22 MB of zeroed tables that it never uses. Those stay untouched only if the compiler sees that they come
//! from `malloc`, and can ask for `calloc` in its place. The memory rows of `make bench` show whether it does. Its
//! buffers go there too, and so are given back when freed. All of these are powers of two in size. A large message
//! seldom is, and would take twice as long if each copy of it had to be mapped afresh.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

pub(crate) const LARGE_BYTES: usize = 512 << 10;

#[inline(always)]
fn is_the_systems(bytes: usize) -> bool {
    bytes >= LARGE_BYTES && bytes.is_power_of_two()
}

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

macro_rules! by_size {
    ($bytes:expr, $($call:tt)*) => {
        if is_the_systems($bytes) { System.$($call)* } else { MiMalloc.$($call)* }
    };
}

// SAFETY: a block's size says which allocator has made it, and callers give that size with the block. One that changes
// sides is copied. Everything else is passed on under the same contract.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for BySize {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match layout.size() {
            // Every block has that alignment, and asking for it takes a slower way.
            bytes if layout.align() <= size_of::<usize>() && !is_the_systems(bytes) => unsafe {
                libmimalloc_sys::mi_malloc(bytes).cast()
            },
            bytes => unsafe { by_size!(bytes, alloc(layout)) },
        }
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
            if is_the_systems(layout.size()) == is_the_systems(bytes) {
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
