#include "output/snapshot_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/part.h"
#include "base/text.h"
#include "base/units.h"
#include "output/host_output.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

struct TensorTotals {
  CategoryBytes all;
  std::map<Device, CategoryBytes> by_device;
  uint64_t small_views = 0;
  uint64_t beyond_views = 0;  // The bytes that those keep alive and do not show.
};

TensorTotals TotalsOf(const TensorCensus& census) {
  TensorTotals totals;
  for (const FoundStorage& storage : census.storages) {
    totals.all[storage.facts.category] += storage.bytes;
    totals.by_device[storage.device][storage.facts.category] += storage.bytes;
    if (storage.facts.viewed_bytes == 0) continue;
    ++totals.small_views;
    totals.beyond_views += storage.bytes - storage.facts.viewed_bytes;
  }
  return totals;
}

std::vector<StorageRow> LargestOf(const TensorCensus& census, size_t count) {
  std::vector<const FoundStorage*> order;
  order.reserve(census.storages.size());
  for (const FoundStorage& storage : census.storages) order.push_back(&storage);
  std::stable_sort(order.begin(), order.end(), [](const FoundStorage* a, const FoundStorage* b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a->facts.name < b->facts.name;
  });
  order.resize(std::min(count, order.size()));
  std::vector<StorageRow> rows;
  rows.reserve(order.size());
  for (const FoundStorage* storage : order)
    rows.push_back({storage->bytes, storage->device, storage->origin, storage->facts});
  return rows;
}

std::string FormatTensors(const TensorCensus& census, size_t rows, size_t width) {
  const TensorTotals totals = TotalsOf(census);
  const size_t count = census.storages.size();
  std::string text =
      Wrap(fmt::format("Tensors: {} in {}, resident or not", FormatBytes(totals.all.total()),
                       FormatCountOf(count, "storage")),
           width);
  for (const auto& [device, bytes] : totals.by_device) {
    if (totals.by_device.size() > 1) text += fmt::format("On {}\n", NameOf(device));
    text += FormatCategoryTable(bytes, width);
  }
  if (count > 0) text += FormatStorageTable(LargestOf(census, rows), width);
  if (count > rows)
    text += Wrap(FormatCountOf(count - rows, "more storage") + " (--rows 0 shows all)", width);
  if (totals.small_views > 0) {
    text += Wrap(
        fmt::format("Small views keep {} alive, with {} that they do not show.",
                    FormatCountOf(totals.small_views, "storage"), FormatBytes(totals.beyond_views)),
        width);
  }
  if (census.changing) {
    text += Wrap(
        "Tensors came and went while the job was read, so short-lived ones may be missing. A "
        "recording sees them all.",
        width);
  }
  return text;
}

std::string StateOf(const ThreadSnapshot& thread) {
  return thread.waiting_in.empty() ? thread.state : thread.state + " in " + thread.waiting_in;
}

std::string FormatThreads(const std::vector<ThreadSnapshot>& threads, size_t width) {
  constexpr std::string_view kIndent = "    ";
  std::string text;
  // A pool's threads have no Python stack, and all look alike.
  std::map<std::pair<std::string, std::string>, std::vector<uint32_t>> alike;
  for (const ThreadSnapshot& thread : threads) {
    if (thread.stack.empty()) {
      alike[{thread.name, StateOf(thread)}].push_back(thread.tid);
      continue;
    }
    text += Wrap(
        ToPrintable(fmt::format("Thread {} ({}): {}", thread.tid, thread.name, StateOf(thread))),
        width);
    if (thread.stack_is_partial) text.append(kIndent) += "(frames that changed too fast)\n";
    for (const SourceLine& line : thread.stack)
      text.append(kIndent) += Shorten(ToPrintable(line.Frame()), width - kIndent.size()) + '\n';
  }
  for (const auto& [kind, tids] : alike) {
    const std::string more = tids.size() > 1 ? fmt::format(" and {} more", tids.size() - 1) : "";
    text += Wrap(
        ToPrintable(fmt::format("Thread {}{} ({}): {}", tids[0], more, kind.first, kind.second)),
        width);
  }
  return text;
}

void WriteTensors(JsonWriter& json, const std::optional<TensorCensus>& census, size_t rows) {
  if (!census) {
    for (const char* key : {"tensor_bytes", "storages", "categories", "tensors"})
      json.Key(key).Null();
    return;
  }
  const TensorTotals totals = TotalsOf(*census);
  json.Member("tensor_bytes", totals.all.total());
  json.Member("storages", census->storages.size());
  json.Member("changing", census->changing);
  WriteCategories(json.Key("categories"), totals.all);
  json.Key("tensors").Array([&] {
    for (const StorageRow& row : LargestOf(*census, rows))
      json.Object([&] { WriteStorageMembers(json, row); });
  });
}

void WriteThread(JsonWriter& json, const ThreadSnapshot& thread) {
  json.Object([&] {
    json.Member("tid", thread.tid);
    json.Member("name", thread.name);
    json.Member("state", thread.state);
    json.Member("waiting_in", thread.waiting_in);
    json.Key("stack").Array([&] {
      for (const SourceLine& line : thread.stack) json.Value(line.Frame());
    });
    json.Member("stack_is_partial", thread.stack_is_partial);
  });
}

}  // namespace

std::string FormatSnapshotText(const Snapshot& snapshot, size_t rows, size_t width) {
  constexpr size_t kCommandWidth = 60;
  std::string text;
  for (const ProcessSnapshot& process : snapshot.processes) {
    if (!text.empty()) text += '\n';
    text += Wrap(fmt::format("PID {} ({}): {} resident (PSS)", process.pid,
                             Shorten(ToPrintable(process.command), kCommandWidth),
                             FormatBytes(TotalOf(process.breakdown.pss))),
                 width);
    text += FormatBreakdown(process.breakdown, nullptr, width);
    if (process.tensors) text += FormatTensors(*process.tensors, rows, width);
    text += FormatThreads(process.threads, width);
  }
  return text;
}

std::string FormatSnapshotJson(const Snapshot& snapshot, size_t rows) {
  JsonWriter json;
  json.Object([&] {
    json.Member("schema", 1);
    json.Key("processes").Array([&] {
      for (const ProcessSnapshot& process : snapshot.processes) {
        json.Object([&] {
          json.Member("pid", process.pid);
          json.Member("command", process.command);
          WriteBreakdown(json, process.breakdown);
          WriteTensors(json, process.tensors, rows);
          json.Key("threads").Array([&] {
            for (const ThreadSnapshot& thread : process.threads) WriteThread(json, thread);
          });
        });
      }
    });
    json.Key("warnings").Array([&] {
      for (const std::string& warning : snapshot.warnings) json.Value(warning);
    });
  });
  return json.Take() + '\n';
}

}  // namespace torchtrace
