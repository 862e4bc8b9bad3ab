// The parts that the snapshot and the memory report have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "analysis/category.h"
#include "analysis/memory_report.h"
#include "output/grid.h"
#include "output/json_writer.h"

namespace torchtrace {

// A storage as a row of either.
struct StorageRow {
  uint64_t bytes = 0;
  Device device;
  Origin origin = Origin::kAllocator;
  TensorFacts facts;
  // Where it was made, if that was seen.
  std::string op;
  std::string location;
};

// For the first `count`.
std::vector<StorageRow> RowsOf(const MemoryReport& report, const std::vector<TensorLife>& lives,
                               size_t count);

// "optimizer_state" to "optimizer state".
std::string Words(std::string_view name);

std::string FormatCategoryTable(const CategoryBytes& bytes, size_t width);
std::string FormatStorageTable(const std::vector<StorageRow>& rows, size_t width);

void WriteCategories(JsonWriter& json, const CategoryBytes& bytes);
void WriteStorageMembers(JsonWriter& json, const StorageRow& row);

}  // namespace torchtrace
