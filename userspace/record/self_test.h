// Probes the tracer itself, to learn what a version number cannot tell.
#pragma once

#include "base/status.h"
#include "base/units.h"
#include "record/link_closer.h"
#include "record/probe_programs.h"

namespace torchtrace {

// Checks that probes fire, know their site and see every thread, and gives the cost of one probe
// hit. Run it before any other probe is attached: it empties the ring.
absl::StatusOr<Nanos> TestProbes(ProbePrograms& programs, LinkCloser& closer);

}  // namespace torchtrace
