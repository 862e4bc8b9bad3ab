#include "record/python_stacks.h"

#include <fmt/format.h>
#include <unistd.h>
#include <algorithm>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "analysis/sample_facts.h"
#include "target/mappings.h"
#include "target/python_code.h"

namespace torchtrace {
namespace {

// Bounds what a job that makes code for ever can cost the tracer.
constexpr size_t kMaxCodeBytes = size_t{16} << 20;

std::optional<std::string> KernelCalledAt(pid_t pid, const std::string& path, uint32_t line) {
  constexpr size_t kMaxSourceBytes = size_t{32} << 20;
  const absl::StatusOr<UniqueFd> file = OpenFileOfProcess(pid, path);
  std::string source;
  if (!file.ok() || !ReadUpTo(file->get(), kMaxSourceBytes, source).ok()) return std::nullopt;
  std::string_view rest = source;
  for (; line > 1 && rest.find('\n') != std::string_view::npos; --line)
    rest.remove_prefix(rest.find('\n') + 1);
  rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
  const std::string_view name = rest.substr(0, rest.find_first_of("( \n"));
  return line == 1 && name.starts_with("cpp_") ? std::optional(std::string(name.substr(0, 512)))
                                               : std::nullopt;
}

}  // namespace

void PythonStacks::OnCode(std::string_view event) {
  if (!target_.python || event.size() < offsetof(CodeEvent, bytes)) return;
  const uint64_t address = ValueAt(event, offsetof(CodeEvent, code));
  const auto part = ValueAt<uint16_t>(event, offsetof(CodeEvent, part));
  const auto first_line = ValueAt<uint32_t>(event, offsetof(CodeEvent, first_line));
  const std::string_view bytes =
      event.substr(offsetof(CodeEvent, bytes), ValueAt<uint16_t>(event, offsetof(CodeEvent, size)));
  const auto header = ValueAt<EventHeader>(event, 0);
  const std::pair sender(header.tid, header.kind);
  Code& code = unfinished_[sender];
  if (part == kCodeFile)
    code = {.path = DecodeStr(*target_.python, bytes).value_or("(unknown)"),
            .first_line = first_line};
  if (part == kCodeLines) code.line_table += bytes;
  if (part != kCodeName) return;
  code.function = DecodeStr(*target_.python, bytes).value_or("(unknown)");
  Keep(address, std::move(unfinished_.extract(sender).mapped()));
}

void PythonStacks::Keep(uint64_t address, Code&& code) {
  const auto size_of = [](const Code& kept) {
    return 2 * sizeof kept + kept.function.size() + kept.path.size() + kept.line_table.size();
  };
  if (const auto old = codes_.extract(address)) code_bytes_ -= size_of(old.mapped());
  if (code_bytes_ <= kMaxCodeBytes) {
    code_bytes_ += size_of(code);
    codes_.emplace(address, std::move(code));
  } else if (!std::exchange(said_full_, true)) {
    sink_.Consume(Notice{
        "The job ran more Python code than is kept track of. Further frames are (unknown)."});
  }
}

void PythonStacks::OnStack(std::string_view event, PythonStack& stack) {
  if (event.size() < offsetof(StackEvent, changed)) return;
  const auto header = ValueAt<EventHeader>(event, 0);
  stack.resize(
      std::min<size_t>(stack.size(), ValueAt<uint32_t>(event, offsetof(StackEvent, kept))));
  StackId base = StackId::kNone;
  if (ValueAt<uint32_t>(event, offsetof(StackEvent, truncated)) != 0) {
    const NameId omitted = names_.Intern("(outer frames)");
    base = names_.Intern(StackFrame{.file = omitted, .function = omitted, .in_library = true});
  }
  event.remove_prefix(offsetof(StackEvent, changed));
  for (size_t i = event.size() / sizeof(PythonFrame); i-- > 0;)
    Push(ValueAt<PythonFrame>(event, i * sizeof(PythonFrame)), base, header, stack);
}

void PythonStacks::Push(const PythonFrame& raw, StackId base, const EventHeader& header,
                        PythonStack& stack) {
  ResolvedFrame frame{.raw = raw, .stack = base};
  if (!stack.empty()) {
    frame.stack = stack.back().stack;
    frame.module = stack.back().module;
  }
  const auto found = codes_.find(raw.code);
  Code& code = found != codes_.end() ? found->second : unknown_;
  if (!code.frame) {
    code.frame = StackFrame{
        .file = names_.Intern(code.path),
        .function = names_.Intern(code.function),
        .in_library = found == codes_.end() || IsLibraryFile(code.path, target_.torch_folder)};
  }
  // A label belongs to the line of its `with`.
  frame.enters_label =
      (!stack.empty() && stack.back().enters_label) ||
      (code.function == "__enter__" && code.path.ends_with("/autograd/profiler.py"));
  const bool is_sampled = header.kind == kEventSampledStack;
  const bool was_abridged = !stack.empty() && stack.back().is_abridged;
  const bool is_compiler = is_sampled && IsCompilerFrame(code.path, code.function);
  frame.is_abridged = was_abridged || is_compiler || (is_sampled && IsImportFrame(code.path));
  // A program may do its work while it is imported.
  if (!code.frame->in_library && code.function != "<module>") frame.is_abridged = false;
  frame.compiles = is_compiler && code.function.ends_with("compile_inner");
  const bool is_left_out = was_abridged && code.frame->in_library && !frame.compiles;
  if (!IsInterpreterShim(code.path) && !frame.enters_label && !is_left_out) {
    StackFrame described = *code.frame;
    described.caller = frame.stack;
    described.line = LineOf(code, raw).value_or(0);
    frame.progress = described.line;
    // Past the limit on frames, no stack is better than one with its middle missing.
    const bool lost_caller = frame.stack == StackId::kNone && !stack.empty();
    // Samples fall anywhere, and must leave room for the stacks of ops.
    const bool is_detail = is_sampled && described.in_library && !stack.empty();
    const StackId own = lost_caller ? StackId::kNone
                        : is_detail ? names_.InternIfRoom(described)
                                    : names_.Intern(described);
    if (own != StackId::kNone || !is_detail) frame.stack = own;
  }
  frame.loads_data = (!stack.empty() && stack.back().loads_data) ||
                     code.path.ends_with("/utils/data/_utils/fetch.py");
  frame.makes_parameter = code.function == "__new__" && code.path.ends_with("/nn/parameter.py");
  frame.starts_thread = StartsThread(code.path, code.function);
  frame.calls_module =
      code.function == "_wrapped_call_impl" && code.path.ends_with("/nn/modules/module.py");
  if (frame.calls_module && !frame.is_abridged)
    FindModule(frame, stack, static_cast<Nanos>(header.time));
  stack.push_back(frame);
}

void PythonStacks::FindModule(ResolvedFrame& frame, const PythonStack& stack, Nanos now) {
  const PythonFrame& raw = frame.raw;
  if (frame.module.root != 0) {
    frame.module = modules_.Inner(raw.first_local, frame.module, now);
  } else {
    std::vector<uint64_t> candidates;
    for (const ResolvedFrame& outer : stack) candidates.push_back(outer.raw.first_local);
    frame.module = modules_.Outermost(raw.first_local, raw.module_type, candidates, now);
    frame.outermost_module = modules_.NameOfOutermost(raw.first_local, frame.module);
  }
  frame.progress = frame.module.order;
}

StackId PythonStacks::CompiledFunction(const PythonStack& stack) {
  const auto compiling = std::find_if(stack.rbegin(), stack.rend(),
                                      [](const ResolvedFrame& frame) { return frame.compiles; });
  if (compiling == stack.rend() || !target_.python) return StackId::kNone;
  const PythonLayout& python = *target_.python;
  const ProcessMemory memory(target_.pid);
  const PythonObjects objects(memory, python);
  uint64_t code = compiling->raw.first_local;
  if (objects.NameOfType(objects.TypeOf(code)) == "cell") code = memory.Word(code + 2 * kWordBytes);
  if (objects.NameOfType(objects.TypeOf(code)) != "code") return StackId::kNone;
  const std::optional<std::string> path = objects.Str(memory.Word(code + python.code_file));
  const std::optional<std::string> name = objects.Str(memory.Word(code + python.code_name));
  if (!path || !name) return StackId::kNone;
  return names_.Intern(
      StackFrame{.file = names_.Intern(*path),
                 .function = names_.Intern(*name),
                 .line = static_cast<uint32_t>(memory.Word(code + python.code_first_line)),
                 .in_library = IsLibraryFile(*path, target_.torch_folder)});
}

std::optional<uint32_t> PythonStacks::LineOf(Code& code, const PythonFrame& raw) const {
  if (!target_.python) return std::nullopt;
  const PythonLayout& python = *target_.python;
  if (code.line_table.empty()) return std::nullopt;
  const auto [entry, is_new] = code.lines.try_emplace(raw.position);
  if (is_new) {
    const uint64_t index = InstructionIndex(python, raw.code, raw.position);
    entry->second = LineOfInstruction(python.minor, code.line_table, code.first_line, index);
  }
  return entry->second;
}

std::optional<std::string> PythonStacks::NameOfThread(uint32_t tid,
                                                      const PythonStack& stack) const {
  if (!target_.python) return std::nullopt;
  if (tid == static_cast<uint32_t>(target_.pid)) return "MainThread";
  if (stack.empty() || !stack.front().starts_thread) return std::nullopt;
  PythonObjects objects(ProcessMemory(target_.pid), *target_.python);
  const uint64_t thread = stack.front().raw.first_local;
  std::optional<std::string> name = objects.Str(objects.Attribute(thread, "_name"));
  // Once the thread has ended, its object's address may be another thread's.
  const bool is_its_own =
      objects.SmallInt(objects.Attribute(thread, "_native_id")) == tid ||
      access(fmt::format("/proc/{}/task/{}", target_.pid, tid).c_str(), F_OK) == 0;
  return is_its_own ? name : std::nullopt;
}

std::optional<NameId> PythonStacks::NameOfKernel(const PythonStack& stack) {
  if (stack.empty() || stack.back().stack == StackId::kNone) return std::nullopt;
  const auto [entry, is_new] = kernel_names_.try_emplace(stack.back().stack);
  const auto code = is_new ? codes_.find(stack.back().raw.code) : codes_.end();
  if (code != codes_.end() && IsInductorFile(code->second.path)) {
    const auto name =
        KernelCalledAt(target_.pid, code->second.path, names_.Get(stack.back().stack).line);
    if (name) entry->second = names_.Intern(*name);
  }
  return entry->second;
}

}  // namespace torchtrace
