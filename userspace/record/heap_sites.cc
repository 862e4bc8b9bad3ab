#include "record/heap_sites.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "binary/probe_sites.h"
#include "bpf/settings.h"
#include "target/process.h"

namespace torchtrace {
namespace {

struct HeapFunction {
  uint64_t size = 0;
  std::optional<HeapSite> allocates;  // Nothing for one that frees.
  bool may_throw = false;
};

std::optional<HeapFunction> Classify(const Symbol& symbol) {
  constexpr std::array<std::pair<std::string_view, HeapSite>, 9> kAllocators = {{
      {"malloc", kHeapMalloc},
      {"valloc", kHeapMalloc},
      {"pvalloc", kHeapMalloc},
      {"calloc", kHeapCalloc},
      {"realloc", kHeapRealloc},
      {"reallocarray", kHeapReallocArray},
      {"memalign", kHeapAligned},
      {"aligned_alloc", kHeapAligned},
      {"posix_memalign", kHeapPosixMemalign},
  }};
  const std::string_view name = symbol.name;
  if (!symbol.is_function || !symbol.is_defined || name.find('.') != std::string_view::npos)
    return {};
  for (const auto& [known, site] : kAllocators) {
    if (name == known) return HeapFunction{symbol.size, site};
  }
  // Placement new and delete, whose second parameter is a pointer, touch no heap.
  if ((name.starts_with("_Znwm") || name.starts_with("_Znam")) && !name.ends_with("Pv"))
    return HeapFunction{symbol.size, kHeapMalloc, true};
  const bool is_delete =
      (name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv")) && !name.ends_with("S_");
  if (is_delete || name == "free" || name == "free_sized" || name == "free_aligned_sized")
    return HeapFunction{symbol.size};
  return {};
}

Sites SitesFor(const ElfFile& file, Disassembler& disassembler,
               const std::map<uint64_t, HeapFunction>& functions, bool with_uretprobes) {
  const auto code = [&](uint64_t address) { return file.BytesAt(address); };
  Sites sites;
  const auto add = [&](Probe probe, uint64_t address, uint32_t payload) {
    if (const auto offset = file.FileOffsetOf(address)) sites[probe].push_back({*offset, payload});
  };
  std::map<uint64_t, HeapEnd> ends;
  for (const auto& [address, function] : functions) {
    const absl::StatusOr<ProbeSite> entry = FindEntrySite(disassembler, code, address);
    if (!entry.ok()) continue;
    if (!function.allocates) {
      add(Probe::kHeapFree, entry->address, 0);
    } else if (with_uretprobes && !function.may_throw) {
      add(Probe::kHeapCall, entry->address, *function.allocates);
      add(Probe::kHeapUretprobe, entry->address, kHeapHasReturned);
    } else {
      add(Probe::kHeapCall, entry->address, *function.allocates | uint32_t{kHeapReturnsAreProbed});
      const ReachableEnds own = FindReachableEnds(disassembler, file, {address, function.size});
      for (const uint64_t end : own.returns) ends[end] = kHeapReturns;
      const HeapSite site = function.allocates.value_or(kHeapMalloc);
      if (site != kHeapCalloc && site != kHeapRealloc) continue;
      for (const uint64_t end : own.jumps_out) ends[end] = kHeapEndsInFill;
    }
  }
  for (const auto& [address, end] : ends) add(Probe::kHeapReturn, address, end);
  return sites;
}

}  // namespace

HeapPlan PlanHeapProbes(const ElfFile& file, Disassembler& disassembler, bool is_main_executable) {
  std::map<uint64_t, HeapFunction> functions;  // Many names are aliases.
  const auto note = [&](const Symbol& symbol) {
    if (const std::optional<HeapFunction> function = Classify(symbol))
      functions.try_emplace(symbol.address, *function).first->second.may_throw |=
          function->may_throw;
  };
  file.ForEachSymbol(SymbolTable::kDynamic, note);
  if (is_main_executable) file.ForEachSymbol(SymbolTable::kFull, note);
  return {SitesFor(file, disassembler, functions, true),
          SitesFor(file, disassembler, functions, false)};
}

bool MayUseUretprobes(pid_t pid) {
  utsname system{};
  uname(&system);
  const std::string_view release = system.release;
  const bool is_known_to_kill =
      release.starts_with("6.11.") || release.starts_with("6.12.") || release.starts_with("6.13.");
  const std::string status = ReadFile(fmt::format("/proc/{}/status", pid)).value_or("");
  return !is_known_to_kill && StatusField(status, "Seccomp") != "2";
}

}  // namespace torchtrace
