//! What a snapshot needs to know of a heap. An object goes by the address of its payload.

#[derive(Clone, Copy)]
pub struct Reference {
    pub object: usize,
    /// The word with its tag, unless that is unknown or the word only may be a reference.
    pub word: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Description {
    /// All that it takes, with its header.
    pub bytes: usize,
    /// The length of its payload.
    pub words: usize,
    /// If so, word 0 is a weak reference.
    pub is_ephemeron: bool,
}

/// A heap that does not change.
pub trait Graph {
    fn describe(&mut self, object: usize) -> Description;
    /// Visits the index of each word that may be a reference, with what it refers to.
    fn for_each_field(&mut self, object: usize, visit: &mut dyn FnMut(usize, Option<Reference>));
}
