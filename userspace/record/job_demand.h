// What a job asks of the machine, and so whether it pays for the tracer's own use of a processor.
#pragma once

#include "base/units.h"

namespace torchtrace {

struct JobDemand {
  double processors = 1;  // The machine's.
  double load = 0;        // Those that all its processes have used of late.
  double pool_load = 0;   // The most that one with an OpenMP pool has.

  // All the threads of a pool that spans the machine wait for the one that the tracer displaces.
  bool FillsMachineWithPool() const;
  // As RestPerFeltReading, for the share of a reading that the job feels.
  Nanos RestPerReading(double budget) const;
};

// The rest for each unit of processor time in a reading of memory, if all of it holds up the job.
Nanos RestPerFeltReading(double budget);

}  // namespace torchtrace
