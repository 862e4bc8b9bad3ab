// What a job asks of the machine, and so whether it pays for the tracer's own use of a processor.
#pragma once

#include "base/units.h"

namespace torchtrace {

struct JobDemand {
  double processors = 1;  // The machine's.
  double load = 0;        // Those that all its processes have used of late.
  bool has_pool = false;
  bool maps_often = false;

  // All the threads of a pool that spans the machine then wait for the one that the tracer
  // displaces.
  bool FillsMachineWithPool() const;
  // The rest for each unit of processor time in a reading of its memory. 0 if it does not feel
  // them.
  Nanos RestPerReading(double budget) const;
};

}  // namespace torchtrace
