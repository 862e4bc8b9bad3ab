#include "target/glibc_runtime.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "binary/elf_file.h"
#include "binary/thread_context.h"
#include "target/process_layout.h"

namespace torchtrace {
namespace {

constexpr std::string_view kRemedyForOtherLibc =
    "Only a program that is linked dynamically with glibc can be injected into. Start the job "
    "under torchtrace instead.";

// "libc" for libc.so.6, and for libc-2.31.so.
std::string_view LibraryStem(std::string_view path) {
  path = WithoutFolders(path);
  if (path.find(".so") == std::string_view::npos) return {};
  return path.substr(0, std::min({path.find(".so"), path.find("-2."), path.find("-linux")}));
}

// What one of glibc's files exports.
struct GlibcFile {
  uint64_t bias = 0;
  std::map<std::string, Range, std::less<>> symbols;
  uint64_t signal_return = 0;

  // Empty if there is none.
  Range RangeOf(std::string_view name) const {
    const auto found = symbols.find(name);
    if (found == symbols.end()) return {};
    return {bias + found->second.start, bias + found->second.end};
  }
  uint64_t AddressOf(std::string_view name) const { return RangeOf(name).start; }
};

// With no symbols if it is not loaded.
absl::StatusOr<GlibcFile> ReadGlibcFile(const AddressSpace& space, std::string_view stem) {
  GlibcFile found;
  for (const Mapping& mapping : space.mappings()) {
    if (!mapping.executable || LibraryStem(mapping.path) != stem) continue;
    TT_ASSIGN_OR_RETURN(const UniqueFd fd, OpenMappedFile(space.pid(), mapping));
    TT_ASSIGN_OR_RETURN(const ElfFile file, ElfFile::Open(fd.get()));
    const uint64_t bias = LoadBias(file.segments(), mapping);
    if (!found.symbols.empty() && bias != found.bias) {
      return Problem(absl::StatusCode::kFailedPrecondition, "it has loaded glibc more than once",
                     "Start the job under torchtrace instead.");
    }
    found.bias = bias;
    file.ForEachSymbol(SymbolTable::kDynamic, [&](const Symbol& symbol) {
      if (symbol.is_defined)
        found.symbols.emplace(symbol.name, Range{symbol.address, symbol.address + symbol.size});
    });
    for (const LoadSegment& segment : file.segments()) {
      if (!segment.executable) continue;
      if (const std::optional<size_t> at = FindSignalReturn(file.BytesAt(segment.address)))
        found.signal_return = bias + segment.address + *at;
    }
  }
  return found;
}

std::optional<Range> MainStack(const AddressSpace& space, uint64_t sp) {
  constexpr uint64_t kKernelGuardBytes = 1 << 20;
  constexpr std::string_view kLimitName = "Max stack size";
  const Mapping* stack = space.MappingAt(sp);
  if (stack == nullptr || stack->path != "[stack]" || stack == space.mappings().data())
    return std::nullopt;
  const std::string limits = ReadFile(fmt::format("/proc/{}/limits", space.pid())).value_or("");
  const size_t line = limits.find(kLimitName);
  if (line == std::string::npos) return std::nullopt;
  uint64_t limit = 0;
  if (!absl::SimpleAtoi(limits.substr(line + kLimitName.size(), 30), &limit)) limit = stack->end;
  const uint64_t lowest =
      std::max(stack->end - std::min(limit, stack->end), std::prev(stack)->end + kKernelGuardBytes);
  return Range{std::min(lowest, stack->start), stack->end};
}

}  // namespace

GlibcPart GlibcPartOf(std::string_view path) {
  const std::string_view stem = LibraryStem(path);
  if (stem == "ld" || stem == "libdl") return GlibcPart::kLoader;
  return stem == "libc" || stem == "libpthread" ? GlibcPart::kLibrary : GlibcPart::kNone;
}

absl::StatusOr<GlibcRuntime> FindGlibcRuntime(const AddressSpace& space) {
  TT_ASSIGN_OR_RETURN(const GlibcFile libc, ReadGlibcFile(space, "libc"));
  TT_ASSIGN_OR_RETURN(const GlibcFile loader, ReadGlibcFile(space, "ld"));
  if (libc.AddressOf("gnu_get_libc_version") == 0) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   "it is linked statically, or with a C library other than glibc",
                   kRemedyForOtherLibc);
  }
  GlibcRuntime glibc{.mmap = libc.AddressOf("mmap"),
                     .munmap = libc.AddressOf("munmap"),
                     .errno_location = libc.AddressOf("__errno_location"),
                     .signal_return = libc.signal_return,
                     .dlopen_mode = RTLD_NOW | RTLD_LOCAL,
                     .loader_globals = loader.RangeOf("_rtld_global")};
  if (libc.AddressOf("dlopen") != 0) {
    glibc.public_dlopen = glibc.dlopen = libc.AddressOf("dlopen");
    glibc.dlsym = libc.AddressOf("dlsym");
    glibc.dlerror = libc.AddressOf("dlerror");
    const uint64_t state = libc.AddressOf("__libc_dlerror_result");
    const uint64_t error = libc.AddressOf("errno");
    if (state != 0 && error != 0) glibc.dlerror_offset = static_cast<int64_t>(state - error);
  } else {
    constexpr uint64_t kAsDlopenDoes = 0x80000000;
    TT_ASSIGN_OR_RETURN(const GlibcFile libdl, ReadGlibcFile(space, "libdl"));
    glibc.dlopen = libc.AddressOf("__libc_dlopen_mode");
    glibc.dlsym = libc.AddressOf("__libc_dlsym");
    glibc.dlopen_mode |= kAsDlopenDoes;
    glibc.public_dlopen = libdl.AddressOf("dlopen");
    glibc.dlerror = libdl.AddressOf("dlerror");
  }
  if (std::min({glibc.mmap, glibc.munmap, glibc.errno_location, glibc.signal_return, glibc.dlopen,
                glibc.dlsym, glibc.loader_globals.start}) == 0) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   "its glibc lacks a function that loading needs", kRemedyForOtherLibc);
  }
  return glibc;
}

bool IsLoaderLocked(const GlibcRuntime& glibc, const ProcessMemory& memory) {
  // The locks move from version to version, but are the only recursive mutexes there.
  const std::string globals = memory.Read(glibc.loader_globals.start,
                                          std::min(glibc.loader_globals.size(), 4 * kPageBytes));
  for (size_t at = 0; at < globals.size(); at += kWordBytes) {
    const auto mutex = ValueAt<pthread_mutex_t>(globals, at).__data;
    if (mutex.__kind == PTHREAD_MUTEX_RECURSIVE && (mutex.__lock == 1 || mutex.__lock == 2) &&
        mutex.__count > 0 && mutex.__owner > 0 && mutex.__nusers == 1) {
      return true;
    }
  }
  return false;
}

std::optional<Range> OwnStack(const AddressSpace& space, uint64_t thread_pointer, uint64_t sp) {
  // A thread's descriptor lies at the top of its stack's block, and holds the block's start, size
  // and guard size in a row. The mappings do not tell: a program may supply the block itself.
  constexpr uint64_t kMaxDescriptorBytes = 2 * kPageBytes;
  const std::string descriptor = space.memory().Read(thread_pointer, kPageBytes);
  for (size_t at = 0; at + 3 * kWordBytes <= descriptor.size(); at += kWordBytes) {
    const auto [start, size, guard] = ValueAt<std::array<uint64_t, 3>>(descriptor, at);
    const Range stack{start + guard, thread_pointer};
    const uint64_t above_pointer = start + size - thread_pointer;
    if (start != 0 && size < start && guard < size && guard % kPageBytes == 0 &&
        at < above_pointer && above_pointer < kMaxDescriptorBytes && stack.Contains(sp)) {
      return stack;
    }
  }
  return MainStack(space, sp);
}

}  // namespace torchtrace
