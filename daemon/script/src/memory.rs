//! The limit on an engine's memory.
//!
//! With no room left to make an error in, QuickJS throws null, as a script may too. Its own limit leaves no trace by
//! which to tell the two apart, so the limit is kept here.

use std::{cell::Cell, ptr, rc::Rc};

use rquickjs::allocator::{Allocator, RustAllocator};

pub(crate) const MEMORY_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Budget {
    held: usize,
    pub has_refused: Rc<Cell<bool>>,
}

#[expect(unsafe_code, reason = "only the allocator knows a block's size")]
impl Budget {
    /// Makes a block of `size` in place of `freed` bytes, if there is room for it.
    fn grant(&mut self, size: usize, freed: usize, make: impl FnOnce() -> *mut u8) -> *mut u8 {
        let others = self.held - freed;
        let block = if others.saturating_add(size) <= MEMORY_BYTES { make() } else { ptr::null_mut() };
        if block.is_null() {
            self.has_refused.set(true);
        } else {
            // SAFETY: `RustAllocator` has just made it.
            self.held = others + unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: every block is `RustAllocator`'s, and each call is passed on under the same contract or answered with null.
#[expect(unsafe_code, reason = "an allocator has no safe form")]
unsafe impl Allocator for Budget {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.grant(size, 0, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.grant(count.saturating_mul(size), 0, || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.held -= Self::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        unsafe { self.grant(size, Self::usable_size(block), || RustAllocator.realloc(block, size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}
