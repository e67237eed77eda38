//! The parts of the file that only the server reads: listeners, upstreams and shedding.
