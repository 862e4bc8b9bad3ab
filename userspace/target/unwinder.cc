#include "target/unwinder.h"

#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "binary/processor.h"
#include "target/glibc_runtime.h"
#include "target/memory.h"
#include "target/process_layout.h"

namespace torchtrace {

bool IsInLibc(const NativeFrame& frame) {
  return GlibcPartOf(frame.library) == GlibcPart::kLibrary;
}

struct Unwinder::Callbacks {
  // Debug information is never looked for: the search would follow paths that the target names, and
  // might go to the network.
  static int FindNothing(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                         Dwarf_Addr /*base*/, const char* /*file*/, const char* /*link*/,
                         GElf_Word /*checksum*/, char** /*found*/) {
    return -1;
  }

  static int FindFile(Dwfl_Module* /*module*/, void** code, const char* /*name*/,
                      Dwarf_Addr /*base*/, char** /*path*/, Elf** file) {
    *file = static_cast<const SharedCode*>(*code)->NewReference();
    return -1;
  }

  static pid_t NextThread(Dwfl* /*session*/, void* self, void** thread) {
    return std::exchange(*thread, self) == nullptr ? static_cast<Unwinder*>(self)->pid_ : 0;
  }

  static bool ReadWord(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* self) {
    const StackCopy& stack = *static_cast<Unwinder*>(self)->stack_;
    *word = ValueAt(stack.bytes, address - stack.address);
    return address - stack.address < stack.bytes.size();
  }

  static bool SetRegisters(Dwfl_Thread* thread, void* self) {
    const std::span<const uint64_t> registers = static_cast<Unwinder*>(self)->stack_->registers;
    return dwfl_thread_state_registers(thread, 0, static_cast<unsigned>(registers.size()),
                                       registers.data());
  }

  // If not, it notes why the stack ends at `address`.
  static bool HasPlainCaller(Unwinder& self, Dwarf_Addr address) {
    Dwarf_Addr bias = 0;
    Dwarf_CFI* tables = dwfl_module_eh_cfi(dwfl_addrmodule(self.session_, address), &bias);
    Dwarf_Frame* rules = nullptr;
    if (tables == nullptr || dwarf_cfi_addrframe(tables, address - bias, &rules) != 0) return false;
    const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(rules, &std::free);
    const int return_address =
        dwarf_frame_info(rules, nullptr, nullptr, &self.whole_->is_in_signal_handler);
    Dwarf_Op storage[3];
    Dwarf_Op* steps = nullptr;
    size_t count = 0;
    if (dwarf_frame_register(rules, return_address, storage, &steps, &count) != 0) return false;
    self.whole_->is_complete = count == 0 && steps == storage;  // So libdw says "undefined".
    return !self.whole_->is_complete && !self.whole_->is_in_signal_handler;
  }

  static int OnFrame(Dwfl_Frame* frame, void* data) {
    constexpr size_t kMaxFrames = 96;
    constexpr size_t kMaxWholeFrames = 4096;
    Unwinder& self = *static_cast<Unwinder*>(data);
    Dwarf_Addr address = 0;
    if (!dwfl_frame_pc(frame, &address, nullptr)) return DWARF_CB_ABORT;
    if (!self.frames_.empty()) --address;  // A return address lies after its call.
    // This also gives libdw the file, which it needs for the next frame.
    const Library* library = self.LibraryAt(address);
    if (library == nullptr) return DWARF_CB_ABORT;
    const std::string& function = self.FunctionAt(address, *library);
    if (self.whole_ != nullptr) {
      self.frames_.push_back({library->path, function, address});
      return self.frames_.size() < kMaxWholeFrames && HasPlainCaller(self, address)
                 ? DWARF_CB_OK
                 : DWARF_CB_ABORT;
    }
    // The frames beyond are those of the Python stack.
    self.reached_interpreter_ = function.starts_with("_PyEval_EvalFrameDefault");
    if (self.reached_interpreter_) return DWARF_CB_ABORT;
    self.frames_.push_back({library->path, function, address});
    return self.frames_.size() < kMaxFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  static constexpr Dwfl_Callbacks kForFiles = {.find_elf = FindFile, .find_debuginfo = FindNothing};
  static constexpr Dwfl_Thread_Callbacks kForThreads = {
      .next_thread = NextThread, .memory_read = ReadWord, .set_initial_registers = SetRegisters};
};

Unwinder::~Unwinder() { dwfl_end(session_); }

void Unwinder::Prepare(uint64_t address) {
  if (session_ == nullptr) session_ = dwfl_begin(&Callbacks::kForFiles);
  if (session_ != nullptr) LibraryAt(address);
}

void Unwinder::Forget() {
  dwfl_end(std::exchange(session_, nullptr));
  is_attached_ = false;
  code_.reset();
  libraries_.clear();
  functions_.clear();
}

// MKL's kernels have wrong tables and oneDNN's generated ones have none, and they are where the
// time goes. So the stack is searched for a return address from which the tables lead all the way
// out.
std::vector<NativeFrame> Unwinder::Unwind(const StackCopy& stack) {
  constexpr int kMostAttempts = 48;
  std::vector<NativeFrame> frames = FollowTables(stack);
  if (IsWhole(frames)) return frames;
  std::vector<uint64_t> registers(stack.registers.begin(), stack.registers.end());
  int attempts = 0;
  for (uint64_t at = stack.registers[kDwarfStackPointer] - stack.address;
       at < stack.bytes.size() && attempts < kMostAttempts; at += kWordBytes) {
    registers.back() = ValueAt(stack.bytes, at) - 1;
    if (LibraryAt(registers.back()) == nullptr) continue;
    ++attempts;
    registers[kDwarfStackPointer] = stack.address + at + kWordBytes;
    std::vector<NativeFrame> outer = FollowTables({registers, stack.address, stack.bytes});
    if (outer.size() < 3 || !IsWhole(outer)) continue;
    outer.insert(outer.begin(),
                 !frames.empty() ? frames.front() : NativeFrame{.function = "(generated code)"});
    return outer;
  }
  return frames;
}

bool Unwinder::IsWhole(const std::vector<NativeFrame>& frames) const {
  // A wrong start does not lead through so many frames.
  constexpr size_t kManyFrames = 12;
  if (reached_interpreter_ || frames.size() >= kManyFrames) return true;
  // A thread begins in two frames of the C library.
  return frames.size() >= 3 && (frames.back().function == "_start" ||
                                std::all_of(frames.end() - 2, frames.end(), IsInLibc));
}

std::vector<NativeFrame> Unwinder::FollowTables(const StackCopy& stack) {
  reached_interpreter_ = false;
  if (session_ == nullptr) session_ = dwfl_begin(&Callbacks::kForFiles);
  // libdw learns the processor from the first file.
  if (session_ == nullptr || LibraryAt(stack.registers.back()) == nullptr) return {};
  is_attached_ =
      is_attached_ || dwfl_attach_state(session_, nullptr, pid_, &Callbacks::kForThreads, this);
  stack_ = &stack;
  if (is_attached_) dwfl_getthread_frames(session_, pid_, Callbacks::OnFrame, this);
  stack_ = nullptr;
  return std::exchange(frames_, {});
}

WholeStack Unwinder::UnwindWhole(const StackCopy& stack) {
  WholeStack whole;
  whole_ = &whole;
  whole.frames = FollowTables(stack);
  whole_ = nullptr;
  return whole;
}

const Unwinder::Library* Unwinder::LibraryAt(uint64_t address) {
  if (!code_) {
    code_ = ReadMappings(pid_).value_or(std::vector<Mapping>());
    std::erase_if(*code_, [](const Mapping& m) { return !m.executable || m.is_anonymous(); });
  }
  const auto mapping = std::partition_point(code_->begin(), code_->end(),
                                            [&](const Mapping& m) { return m.end <= address; });
  if (mapping == code_->end() || mapping->start > address) return nullptr;
  const auto [entry, is_new] = libraries_.try_emplace(mapping->start);
  if (is_new) entry->second = Load(*mapping);
  return &entry->second;
}

const std::string& Unwinder::FunctionAt(uint64_t address, const Library& library) {
  constexpr size_t kMostKept = 20'000;
  if (functions_.size() >= kMostKept) functions_.clear();
  const auto [entry, is_new] = functions_.try_emplace(address);
  if (is_new && library.code)
    entry->second = library.code->symbols().NameAt(address - library.bias);
  return entry->second;
}

Unwinder::Library Unwinder::Load(const Mapping& mapping) {
  Library library{mapping.path};
  const absl::StatusOr<UniqueFd> fd = OpenMappedFile(pid_, mapping);
  absl::StatusOr<ElfFile> file = fd.ok() ? ElfFile::Open(fd->get()) : fd.status();
  if (!file.ok()) return library;
  library.bias = LoadBias(file->segments(), mapping);
  library.code = codes_[mapping.file].lock();
  if (!library.code) {
    std::erase_if(codes_, [](const auto& entry) { return entry.second.expired(); });
    codes_[mapping.file] = library.code = std::make_shared<SharedCode>(*std::move(file), fd->get());
  }
  if (std::ranges::count(kept_codes_, library.code) == 0) kept_codes_.push_back(library.code);

  const Range extent = library.code->extent();
  if (extent.end <= extent.start) return library;
  dwfl_report_begin_add(session_);
  if (Dwfl_Module* module = dwfl_report_module(
          session_, mapping.path.c_str(), library.bias + extent.start, library.bias + extent.end)) {
    void** data = nullptr;
    dwfl_module_info(module, &data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    *data = const_cast<SharedCode*>(library.code.get());
  }
  dwfl_report_end(session_, nullptr, nullptr);
  return library;
}

}  // namespace torchtrace
