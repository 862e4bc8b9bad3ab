// What ran on the devices, in the order of launch: the truth that tests compare a trace with.
#pragma once

#include <optional>

#include "core/work.h"

namespace cuda_stand_in {

struct LoggedWork {
  uint64_t number;  // The count of work before it.
  Work work;
};

void LogWork(const Work& work);
// Work is still counted while the log is off.
void KeepWorkLog(bool keep);
uint64_t WorkCount();
std::optional<LoggedWork> FirstLoggedWorkFrom(uint64_t number);

}  // namespace cuda_stand_in
