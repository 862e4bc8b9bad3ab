// A snapshot for people and for programs. docs/snapshot.md defines the fields.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/snapshot.h"

namespace torchtrace {

// Each lists a process's largest `rows` storages.
std::string FormatSnapshotText(const Snapshot& snapshot, size_t rows, size_t width);
std::string FormatSnapshotJson(const Snapshot& snapshot, size_t rows);

}  // namespace torchtrace
