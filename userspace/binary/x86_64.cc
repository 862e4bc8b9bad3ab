#include <capstone/capstone.h>
#include <elf.h>

#include <cstring>
#include <utility>

#include "binary/processor.h"

asm(R"(
  .pushsection .text
  .globl TorchtraceProbeTarget
  .type TorchtraceProbeTarget, @function
TorchtraceProbeTarget:
  push %rbp
  pop %rbp
  ret
  .size TorchtraceProbeTarget, . - TorchtraceProbeTarget
  .popsection
)");

namespace torchtrace {

const uint16_t kElfMachine = EM_X86_64;

namespace {

constexpr std::string_view kEndbr64 = "\xf3\x0f\x1e\xfa";

bool IsPlainPush(const cs_insn& decoded) {
  const uint8_t opcode = decoded.bytes[decoded.size - 1];
  const bool plain = decoded.size == 1 || (decoded.size == 2 && decoded.bytes[0] == 0x41);
  return plain && (opcode & 0xf8) == 0x50;
}

// The forms of jmp and jcc that the kernel's branch_setup_xol_ops() takes. It takes a relative
// call too, but that emulation has not always kept a shadow stack in step, so it is not used.
bool IsPlainBranch(const cs_insn& decoded) {
  const uint8_t first = decoded.bytes[0];
  return first == 0xeb || first == 0xe9 || (first & 0xf0) == 0x70 ||
         (first == 0x0f && (decoded.bytes[1] & 0xf0) == 0x80);
}

// Capstone's operand details would double the time of a pass over libtorch, and it writes the
// target of a direct branch as a bare number.
std::optional<uint64_t> DirectTarget(const cs_insn& decoded) {
  if (decoded.op_str[0] < '0' || decoded.op_str[0] > '9') return std::nullopt;
  return std::strtoull(decoded.op_str, nullptr, 0);
}

bool IsInert(const cs_insn& decoded) {
  if (decoded.id == X86_INS_CMP || decoded.id == X86_INS_TEST) return true;
  const bool loads =
      decoded.id == X86_INS_MOV || decoded.id == X86_INS_MOVZX || decoded.id == X86_INS_LEA;
  const std::string_view operands(decoded.op_str);
  return loads && (operands.starts_with("rax,") || operands.starts_with("eax,"));
}

Flow FlowOf(const cs_insn& decoded) {
  switch (decoded.id) {
    case X86_INS_CALL:
      return Flow::kCall;
    case X86_INS_RET:
      return Flow::kReturn;
    case X86_INS_JMP:
      return DirectTarget(decoded) ? Flow::kJump : Flow::kIndirectJump;
    case X86_INS_UD2:
    case X86_INS_HLT:
    case X86_INS_INT3:
      return Flow::kTrap;
    case X86_INS_LOOP:
    case X86_INS_LOOPE:
    case X86_INS_LOOPNE:
      return Flow::kBranch;
    default:
      const bool is_branch =
          decoded.mnemonic[0] == 'j' || std::strncmp(decoded.mnemonic, "bnd j", 5) == 0;
      return is_branch ? Flow::kBranch : Flow::kNext;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Disassembler>> Disassembler::Create() {
  std::unique_ptr<Disassembler> disassembler(new Disassembler);
  if (cs_open(CS_ARCH_X86, CS_MODE_64, &disassembler->handle_) == CS_ERR_OK) {
    disassembler->scratch_ = cs_malloc(disassembler->handle_);
  }
  if (disassembler->scratch_ == nullptr) {
    return Problem(absl::StatusCode::kInternal, "Capstone cannot disassemble x86-64",
                   "Build torchtrace with a Capstone that supports x86.");
  }
  // Capstone 4 fills global tables at first use, with no lock. Do that before threads share them.
  disassembler->Decode("\x90", 0);
  return disassembler;
}

Disassembler::~Disassembler() {
  if (scratch_ != nullptr) cs_free(scratch_, 1);
  if (handle_ != 0) cs_close(&handle_);
}

std::optional<Instruction> Disassembler::Decode(std::string_view code, uint64_t address) {
  if (code.starts_with(kEndbr64)) {
    return Instruction{.address = address, .size = kEndbr64.size(), .is_inert = true};
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  size_t size = code.size();
  uint64_t cursor = address;
  if (!cs_disasm_iter(handle_, &bytes, &size, &cursor, scratch_)) return std::nullopt;
  const cs_insn& decoded = *scratch_;
  Instruction instruction{
      .address = address,
      .size = static_cast<uint8_t>(decoded.size),
      .flow = FlowOf(decoded),
      .emulated = IsPlainPush(decoded) || IsPlainBranch(decoded) || decoded.bytes[0] == 0x90,
      .is_inert = IsInert(decoded),
      .reads_stack_guard = std::strstr(decoded.op_str, "fs:[0x28]") != nullptr};
  if (instruction.flow == Flow::kJump || instruction.flow == Flow::kBranch) {
    instruction.target = DirectTarget(decoded).value_or(0);
  }
  return instruction;
}

std::optional<uint64_t> Disassembler::TakeSwitchTarget(uint64_t table, std::string_view& entries) {
  int32_t offset = 0;
  if (entries.size() < sizeof offset) return std::nullopt;
  std::memcpy(&offset, entries.data(), sizeof offset);
  entries.remove_prefix(sizeof offset);
  return table + offset;
}

std::optional<uint64_t> Disassembler::SlotOfJump(std::string_view code, uint64_t address) {
  const size_t prefix = code.starts_with('\xf2') ? 1 : 0;  // bnd
  int32_t distance = 0;
  const size_t size = prefix + 2 + sizeof distance;
  if (code.size() < size || code.substr(prefix, 2) != "\xff\x25") return std::nullopt;
  std::memcpy(&distance, code.data() + prefix + 2, sizeof distance);
  return address + size + distance;
}

std::vector<MemoryUse> Disassembler::FindMemoryUses(std::string_view code, uint64_t address) {
  std::vector<MemoryUse> uses;
  cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
  cs_insn* decoded = cs_malloc(handle_);
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  for (size_t size = code.size();
       decoded != nullptr && cs_disasm_iter(handle_, &bytes, &size, &address, decoded);) {
    const cs_x86& detail = decoded->detail->x86;
    const bool is_test = decoded->id == X86_INS_CMP && detail.operands[1].type == X86_OP_IMM;
    const cs_x86_op& source = detail.operands[is_test ? 0 : 1];
    if (detail.op_count != 2 || source.type != X86_OP_MEM || source.mem.index != X86_REG_INVALID)
      continue;
    const auto offset = static_cast<uint64_t>(source.mem.disp);
    const bool from_pointer = source.mem.base != X86_REG_RIP && source.mem.base != X86_REG_RSP &&
                              source.mem.base != X86_REG_INVALID;
    if (decoded->id == X86_INS_LEA && source.mem.base == X86_REG_RIP) {
      uses.push_back({MemoryUse::kTakesAddress, address + offset});
    } else if (source.mem.base == X86_REG_RIP && source.size == 1) {
      uses.push_back({MemoryUse::kReadsStaticFlag, address + offset});
    } else if (decoded->id != X86_INS_LEA && from_pointer && source.mem.disp >= 0) {
      if (source.size == 1) uses.push_back({MemoryUse::kReadsFlag, offset});
      if (source.size == 8)
        uses.push_back({is_test ? MemoryUse::kTestsField : MemoryUse::kLoadsField, offset});
    }
  }
  if (decoded != nullptr) cs_free(decoded, 1);
  cs_option(handle_, CS_OPT_DETAIL, CS_OPT_OFF);
  return uses;
}

int ArgumentPlacer::Place(Passing passing) {
  constexpr int kIntegerRegisters = 6;
  constexpr int kFloatRegisters = 8;
  const int words = passing.integers + passing.floats;
  // An argument goes wholly in registers or wholly on the stack.
  if (words > 2 || integer_registers_ + passing.integers > kIntegerRegisters ||
      float_registers_ + passing.floats > kFloatRegisters) {
    return kIntegerRegisters + std::exchange(stack_words_, stack_words_ + words);
  }
  float_registers_ += passing.floats;
  return std::exchange(integer_registers_, integer_registers_ + passing.integers);
}

}  // namespace torchtrace
