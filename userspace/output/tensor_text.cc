#include "output/tensor_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/describe.h"
#include "base/text.h"
#include "base/units.h"

namespace torchtrace {
namespace {

std::string TitleOf(const StorageRow& row) {
  if (!row.facts.name.empty()) return row.facts.name;
  if (row.location.empty()) return row.op.empty() ? "(no name)" : row.op;
  return (row.op.empty() ? "made" : row.op) + " at " + std::string(WithoutFolders(row.location));
}

}  // namespace

std::vector<StorageRow> RowsOf(const MemoryReport& report, const std::vector<TensorLife>& lives,
                               size_t count) {
  std::vector<StorageRow> rows;
  for (const TensorLife& life : lives) {
    if (rows.size() == count) break;
    TensorFacts facts = life.facts ? *life.facts : TensorFacts{};
    facts.category = life.category;
    facts.module = report.ModuleOf(life);
    rows.push_back({life.bytes, life.device, life.origin, std::move(facts), report.OpOf(life),
                    report.LocationOf(life)});
  }
  return rows;
}

std::string Words(std::string_view name) {
  std::string words(name);
  std::replace(words.begin(), words.end(), '_', ' ');
  return words;
}

std::string FormatCategoryTable(const CategoryBytes& bytes, size_t width) {
  std::vector<GridColumn> columns = {
      {.heading = "Category", .is_text = true, .priority = 2}, {"Bytes", {}, false, 1}, {"Share"}};
  for (const Category category : kCategories) {
    if (bytes[category] == 0) continue;
    AddRow(columns, {Words(NameOf(category)), FormatBytes(bytes[category]),
                     FormatPercent(static_cast<double>(bytes[category]),
                                   static_cast<double>(bytes.total()))});
  }
  return LayOutGrid(std::move(columns), width).text;
}

std::string FormatStorageTable(const std::vector<StorageRow>& rows, size_t width) {
  std::vector<GridColumn> columns = {{"Tensor", {}, true, 6},   {"Bytes", {}, false, 5},
                                     {"Category", {}, true, 4}, {"Shape", {}, true, 3},
                                     {"Dtype", {}, true, 2},    {"Where", {}, true, 1}};
  std::vector<std::vector<std::string>> details;
  for (const StorageRow& row : rows) {
    const TensorFacts& facts = row.facts;
    std::string where = NameOf(row.device);
    if (row.origin != Origin::kAllocator) where += ", " + Words(NameOf(row.origin));
    AddRow(columns,
           {ToPrintable(TitleOf(row)), FormatBytes(row.bytes), Words(NameOf(facts.category)),
            facts.shape ? fmt::format("[{}]", fmt::join(*facts.shape, ", ")) : "",
            facts.shape ? DtypeName(facts.dtype) : "", where});
    details.emplace_back();
    if (facts.viewed_bytes == 0) continue;
    details.back().push_back(fmt::format("kept alive by a view of {}: .clone() would free the rest",
                                         FormatBytes(facts.viewed_bytes)));
  }
  return LayOutGrid(std::move(columns), width, details).text;
}

void WriteCategories(JsonWriter& json, const CategoryBytes& bytes) {
  json.Object([&] {
    for (const Category category : kCategories) json.Member(NameOf(category), bytes[category]);
  });
}

void WriteStorageMembers(JsonWriter& json, const StorageRow& row) {
  const TensorFacts& facts = row.facts;
  json.Member("name", facts.name);
  json.Member("bytes", row.bytes);
  if (facts.shape) {
    json.Key("shape").Array([&] {
      for (const int64_t size : *facts.shape) json.Value(size);
    });
    json.Member("dtype", DtypeName(facts.dtype));
  } else {
    json.Key("shape").Null();
    json.Key("dtype").Null();
  }
  json.Member("device", NameOf(row.device));
  json.Member("category", NameOf(facts.category));
  json.Member("origin", NameOf(row.origin));
  json.Member("module", facts.module);
  if (facts.viewed_bytes > 0) json.Member("viewed_bytes", facts.viewed_bytes);
}

}  // namespace torchtrace
