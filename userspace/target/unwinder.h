// Turns a copy of a thread's registers and stack into its callers, by the libraries' unwind tables.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "target/mappings.h"
#include "target/shared_code.h"

struct Dwfl;

namespace torchtrace {

struct NativeFrame {
  std::string library;
  std::string function;  // Empty if the library has no symbol for it.
  uint64_t address = 0;
};

// With the threads' library, which is a part of it from glibc 2.34.
bool IsInLibc(const NativeFrame& frame);

struct StackCopy {
  std::span<const uint64_t> registers;  // By their DWARF numbers. The last is the program counter.
  uint64_t address = 0;
  std::string_view bytes;
};

struct WholeStack {
  std::vector<NativeFrame> frames;  // Innermost first.
  bool is_complete = false;         // Tables led to a frame that says that it has no caller.
  bool is_in_signal_handler = false;
};

class Unwinder {
 public:
  Unwinder(pid_t pid, SharedCodes& codes) : pid_(pid), codes_(codes) {}
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  // Innermost first. It ends at Python's interpreter or with the copy. Where the innermost code has
  // no tables, a few frames just outside it may be missing.
  std::vector<NativeFrame> Unwind(const StackCopy& stack);

  // Goes on through Python's interpreter, and never guesses by frame pointers.
  WholeStack UnwindWhole(const StackCopy& stack);

  // Reads the symbols of the library at that address ahead of their first use, which is slow.
  void Prepare(uint64_t address);
  // The process has loaded or unloaded code.
  void Forget();

 private:
  struct Library {
    std::string path;
    uint64_t bias = 0;
    std::shared_ptr<const SharedCode> code;  // Null if it cannot be read.
  };
  struct Callbacks;

  std::vector<NativeFrame> FollowTables(const StackCopy& stack);
  bool IsWhole(const std::vector<NativeFrame>& frames) const;
  // Null if no file's code is there.
  const Library* LibraryAt(uint64_t address);
  const std::string& FunctionAt(uint64_t address, const Library& library);
  Library Load(const Mapping& mapping);

  pid_t pid_;
  SharedCodes& codes_;
  Dwfl* session_ = nullptr;
  bool is_attached_ = false;
  std::optional<std::vector<Mapping>> code_;
  std::map<uint64_t, Library> libraries_;                 // By the start of the mapping.
  absl::flat_hash_map<uint64_t, std::string> functions_;  // By address. Demangling is slow.
  std::vector<std::shared_ptr<const SharedCode>> kept_codes_;
  const StackCopy* stack_ = nullptr;
  std::vector<NativeFrame> frames_;
  bool reached_interpreter_ = false;
  WholeStack* whole_ = nullptr;  // During UnwindWhole.
};

}  // namespace torchtrace
