// All that userspace knows of the processor. x86_64.cc implements it; bpf/processor.h is the
// probes' counterpart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"

struct cs_insn;

namespace torchtrace {

extern const uint16_t kElfMachine;
inline constexpr size_t kDwarfStackPointer = 7;

enum class Flow : uint8_t {
  kNext,
  kCall,
  kBranch,  // To `target` or the next instruction.
  kJump,
  kIndirectJump,
  kReturn,
  kTrap,
};

struct Instruction {
  uint64_t address = 0;
  uint64_t target = 0;
  uint8_t size = 0;
  Flow flow = Flow::kNext;
  // The kernel emulates it under a uprobe. Stepping over any other takes a second trap.
  bool emulated = false;
  // It changes no memory, and no register but the flags and that of a function's result.
  bool is_inert = false;
  bool reads_stack_guard = false;

  uint64_t next() const { return address + size; }
};

struct MemoryUse {
  enum Kind : uint8_t {
    kLoadsField,       // A word at the offset `value` from a pointer.
    kTestsField,       // Such a word is compared with a constant.
    kReadsFlag,        // A byte at the offset `value` from a pointer.
    kTakesAddress,     // That of the static data at `value`.
    kReadsStaticFlag,  // The byte at the address `value`.
  };
  Kind kind;
  uint64_t value;
};

// The 64-bit words that an argument is made of.
struct Passing {
  int integers = 0;
  int floats = 0;
};

// Places a function's arguments in turn. Slots number the integer argument registers, and after
// them the words on the stack.
class ArgumentPlacer {
 public:
  // The slot of its first word. Its other integer words follow.
  int Place(Passing passing);

 private:
  int integer_registers_ = 0;
  int float_registers_ = 0;
  int stack_words_ = 0;
};

// Not thread-safe: each thread needs its own.
class Disassembler {
 public:
  static absl::StatusOr<std::unique_ptr<Disassembler>> Create();
  Disassembler(const Disassembler&) = delete;
  Disassembler& operator=(const Disassembler&) = delete;
  ~Disassembler();

  // The instruction at the start of `code`, which lies at `address`.
  std::optional<Instruction> Decode(std::string_view code, uint64_t address);

  // The table entry that the jump at the start of `code` goes through, as in a call to a library.
  static std::optional<uint64_t> SlotOfJump(std::string_view code, uint64_t address);

  // Where an entry of a switch's table leads. Nothing if `entries` is too short for one.
  static std::optional<uint64_t> TakeSwitchTarget(uint64_t table, std::string_view& entries);

  // For `code` from start to end, or up to an instruction that is not known.
  std::vector<MemoryUse> FindMemoryUses(std::string_view code, uint64_t address);

 private:
  Disassembler() = default;

  size_t handle_ = 0;
  cs_insn* scratch_ = nullptr;
};

// Does nothing, and starts with an emulated instruction: the tracer probes it to test the kernel.
extern "C" void TorchtraceProbeTarget();

}  // namespace torchtrace
