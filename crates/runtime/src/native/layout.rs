//! The types that objects can have. Threads share objects, so all their contents are atomic.

use std::marker::PhantomData;
use std::sync::atomic;

const WORD: usize = size_of::<usize>();

/// A type that can be an object, a part of one, or an array's element. [`crate::record!`] makes more.
///
/// # Safety
/// Zeros are a value of the type, its alignment is at most 8, and [`Self::references`] tells the truth.
pub unsafe trait Layout: Sync + Sized + 'static {
    /// Reports the byte offset of each [`Field`], in a value that starts at `offset`.
    fn references(offset: usize, report: &mut impl FnMut(usize));
}

macro_rules! plain {
    ($($name:ident)*) => {$(
        // SAFETY: it is an integer.
        unsafe impl Layout for atomic::$name {
            fn references(_: usize, _: &mut impl FnMut(usize)) {}
        }
    )*};
}
plain!(AtomicU8 AtomicU16 AtomicU32 AtomicU64 AtomicUsize AtomicI8 AtomicI16 AtomicI32 AtomicI64 AtomicIsize);

// SAFETY: it is its elements, one after another.
unsafe impl<T: Layout, const N: usize> Layout for [T; N] {
    fn references(offset: usize, report: &mut impl FnMut(usize)) {
        (0..N).for_each(|index| T::references(offset + index * size_of::<T>(), report));
    }
}

/// Declares a struct with C's layout that implements [`Layout`](crate::native::Layout), as its fields must.
#[macro_export]
macro_rules! record {
    ($(#[doc = $doc:literal])* $visibility:vis struct $name:ident {
        $($(#[doc = $field_doc:literal])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
    }) => {
        $(#[doc = $doc])*
        #[repr(C)]
        $visibility struct $name {
            $($(#[doc = $field_doc])* $field_visibility $field: $type,)*
        }

        // SAFETY: it is its fields, which all have a layout, and padding.
        unsafe impl $crate::native::Layout for $name {
            fn references(offset: usize, report: &mut impl FnMut(usize)) {
                $(<$type as $crate::native::Layout>::references(offset + ::core::mem::offset_of!(Self, $field), report);)*
            }
        }
    };
}

/// The size in words and the mask of `T`, as `rootward_shape_new` takes them.
pub(super) fn mask<T: Layout>() -> (usize, Vec<u64>) {
    let words = size_of::<T>().div_ceil(WORD);
    let mut mask = vec![0; words.div_ceil(64)];
    T::references(0, &mut |offset| mask[offset / WORD / 64] |= 1 << (offset / WORD % 64));
    (words, mask)
}

/// A reference word of an object. It exists only in the heap.
#[repr(transparent)]
pub struct Field<T>(pub(super) atomic::AtomicUsize, PhantomData<fn(T) -> T>);

// SAFETY: it is one reference word, and zero is null.
unsafe impl<T: 'static> Layout for Field<T> {
    fn references(offset: usize, report: &mut impl FnMut(usize)) {
        report(offset);
    }
}

/// An object that is a length word and so many elements: `struct { size_t length; T elements[]; }`.
pub struct Array<T>(PhantomData<T>);

/// An object that refers to a `T` without keeping it alive.
pub struct Weak<T>(PhantomData<T>);

/// An object that keeps a `V` alive for as long as something else keeps its `K` alive.
pub struct Ephemeron<K, V>(PhantomData<(K, V)>);
