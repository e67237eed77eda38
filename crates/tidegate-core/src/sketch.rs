//! The heaviest items of a stream, in bounded memory.
