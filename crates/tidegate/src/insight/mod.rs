//! Who is sending the most, and who is being refused.
