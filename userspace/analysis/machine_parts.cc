#include "analysis/machine_parts.h"

#include <algorithm>

namespace torchtrace {

std::vector<MachinePart> DivideMachine(const SystemMemory& system, const MemoryKinds& processes) {
  using enum PartGroup;
  // A negative remainder is an error of measurement, and belongs in the unexplained rest.
  const auto beyond = [](int64_t whole, int64_t part) {
    return std::max<int64_t>(whole - part, 0);
  };
  // The swap cache's mapped pages are anonymous too. The page lists count each page once.
  const int64_t swap_cache =
      std::min(system.swap_cached, beyond(system.on_page_lists, system.anonymous + system.cached));
  std::vector<MachinePart> parts = {
      {kProcesses, "processes", "processes", processes.resident()},
      {kOther, "other_processes", "processes not read",
       beyond(system.anonymous, processes.anonymous)},
      {kOther, "page_cache", "page cache", beyond(system.cached - system.shared, processes.files)},
      {kOther, "tmpfs", "tmpfs, shared memory", beyond(system.shared, processes.shared)},
      {kOther, "swap_cache", "swap cache", swap_cache},
      {kOther, "hugetlb", "hugetlb pool", system.hugetlb},
      {kKernel, "slab_reclaimable", "slab, reclaimable", system.slab_reclaimable},
      {kKernel, "slab_unreclaimable", "slab, unreclaimable", system.slab_unreclaimable},
      {kKernel, "kernel_stacks", "stacks", system.stacks},
      // Stacks come from vmalloc wherever CONFIG_VMAP_STACK is set, as it is by default.
      {kKernel, "vmalloc", "vmalloc", beyond(system.vmalloc, system.stacks)},
      {kKernel, "percpu", "per-CPU data", system.percpu},
      {kKernel, "other_page_tables", "other page tables",
       beyond(system.page_tables, processes.page_tables)},
      {kKernel, "compressed_swap", "zram and zswap", system.compressed_swap},
      {kKernel, "gpu_drivers", "GPU drivers", system.gpu_drivers},
      {kKernel, "sockets", "socket buffers", system.sockets},
      {kKernel, "per_cpu_free_lists", "per-CPU free lists", system.free_lists},
  };
  int64_t rest = system.used();
  for (const MachinePart& part : parts) rest -= part.bytes;
  parts.push_back({kUnexplained, "unexplained", "unexplained", rest});
  return parts;
}

}  // namespace torchtrace
