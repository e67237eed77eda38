//! Rules: which requests they cover, and whom they count.
