// What is in a process's memory at one moment, and where its threads are.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/describe.h"
#include "capture/host.h"
#include "capture/tensor.h"

namespace torchtrace {

struct FoundStorage {
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint64_t handle = 0;  // What its deleter will be called with.
  Device device;
  Origin origin = Origin::kAllocator;
  TensorFacts facts;
};

struct TensorCensus {
  std::vector<FoundStorage> storages;  // By device and address. No two overlap.
  bool changing = false;  // Storages came and went meanwhile, so short-lived ones may be missing.
};

struct ThreadSnapshot {
  uint32_t tid = 0;
  std::string name;
  std::string state;              // As the kernel words it: "running", "sleeping", "disk sleep".
  std::string waiting_in;         // The kernel's function, if it is blocked.
  std::vector<SourceLine> stack;  // Innermost first.
  bool stack_is_partial = false;  // Its inner frames changed too fast to be read.
};

struct ProcessSnapshot {
  uint32_t pid = 0;
  std::string command;
  Breakdown breakdown;
  std::optional<TensorCensus> tensors;  // Nothing if they could not be read.
  std::vector<ThreadSnapshot> threads;
};

struct Snapshot {
  std::vector<ProcessSnapshot> processes;
  std::vector<std::string> warnings;
};

}  // namespace torchtrace
