//! What operators change at run time: client records, bans, rule switches and published rules.
