#include "record/call_decoder.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "binary/symbol_index.h"
#include "bpf/events.h"
#include "cupti_shim/wire.h"
#include "target/op_names.h"

namespace torchtrace {
namespace {

struct Items {
  std::optional<std::string> text;
  uint64_t vtable = 0;
  std::optional<uint64_t> count;
  uint64_t schema_arguments = 0;
  uint64_t schema_results = 0;
  std::vector<Argument> arguments;
};

Items ParseItems(std::string_view bytes) {
  Items items;
  while (bytes.size() >= sizeof(ItemHeader)) {
    const auto header = ValueAt<ItemHeader>(bytes, 0);
    const std::string_view body = bytes.substr(sizeof header, header.words * kWordBytes);
    bytes.remove_prefix(sizeof header + body.size());
    if (header.kind == kItemText) {
      items.text = body.substr(0, body.find('\0'));
    } else if (header.kind == kItemNode) {
      items.vtable = ValueAt(body, kWordBytes);
    } else if (header.kind == kItemCount) {
      items.count = std::min<uint64_t>(ValueAt(body, 0), kMaxListedArguments);
    } else if (header.kind == kItemSchema) {
      items.schema_arguments = ValueAt(body, 0);
      items.schema_results = ValueAt(body, kWordBytes);
    } else {
      items.arguments.resize(std::max<size_t>(items.arguments.size(), header.position + 1));
      Argument& argument = items.arguments[header.position];
      argument.dtype = header.dtype;
      argument.kind =
          header.kind == kItemIntegers ? ArgumentKind::kIntegers : ArgumentKind::kTensor;
      if (header.kind == kItemUnreadableTensor) argument.kind = ArgumentKind::kUnreadable;
      for (size_t at = 0; at < body.size(); at += kWordBytes)
        argument.values.push_back(ValueAt<int64_t>(body, at));
    }
  }
  if (items.count) items.arguments.resize(*items.count);
  return items;
}

// TorchScript leaves other values under an op's own on the stack. The schema has the count, in
// units of a struct whose size the first op with a single result shows.
void KeepOwnArguments(Items& items, uint64_t& unit) {
  constexpr uint64_t kSmallestUnit = 80;
  if (items.schema_results >= kSmallestUnit && items.schema_results < 2 * kSmallestUnit)
    unit = items.schema_results;
  if (unit == 0 || items.schema_arguments % unit != 0) return;
  const uint64_t own = std::min<uint64_t>(items.schema_arguments / unit, items.arguments.size());
  items.arguments.erase(items.arguments.begin(),
                        items.arguments.end() - static_cast<ptrdiff_t>(own));
}

// As Node::name() gives it: the C++ type's, which generated nodes shorten.
std::optional<std::string> NameOfNode(const ProcessMemory& memory, uint64_t vtable) {
  constexpr std::string_view kGenerated = "torch::autograd::generated::";
  const uint64_t type_info = memory.Word(vtable - kWordBytes);
  std::string mangled = memory.CString(memory.Word(type_info + kWordBytes)).value_or("");
  if (mangled.starts_with('*')) mangled.erase(0, 1);  // It marks a type that is local to its file.
  const std::string name = Demangle(mangled);
  if (name.empty()) return std::nullopt;
  return name.starts_with(kGenerated) ? name.substr(kGenerated.size()) : name;
}

OpKind KindOf(const CallPlan& plan) {
  switch (plan.kind) {
    case kCallEvaluate:
      return OpKind::kBackward;
    case kCallNode:
      return OpKind::kNode;
    case kCallFunction:
      return OpKind::kFunction;
    case kCallKernel:
      return OpKind::kCompiledKernel;
    case kCallLabel:
      return OpKind::kLabel;
    case kCallRegion:
      return OpKind::kCompiledRegion;
    default:
      return OpKind::kOperator;
  }
}

OpKind KindOfGpuCall(std::string_view name) {
  switch (wire::KindOfCall(name)) {
    case wire::CallKind::kLaunch:
      return name.find("Graph") != std::string_view::npos ? OpKind::kGpuGraphLaunch
                                                          : OpKind::kGpuLaunch;
    case wire::CallKind::kTransfer:
      return OpKind::kGpuTransfer;
    case wire::CallKind::kWait:
      return OpKind::kGpuWait;
    default:
      return OpKind::kGpuAllocation;
  }
}

// "__cudaLaunchKernel_ptsz" to "cudaLaunchKernel".
std::string PlainGpuCallName(std::string_view name) {
  if (name.starts_with("__")) name.remove_prefix(2);
  return std::string(name.substr(0, name.find('_')));
}

}  // namespace

DecodedCall CallDecoder::Decode(uint64_t call, std::string_view items, DecoderMemory& process) {
  constexpr size_t kMaxCacheBytes = size_t{4} << 20;
  const ProbedCall& probed = calls_[call];
  const bool has_node = (probed.plan.kind == kCallEvaluate || probed.plan.kind == kCallNode) &&
                        items.size() >= 4 * kWordBytes;
  // A marked call's first item is new each time.
  const std::string_view launch =
      items.substr(0, probed.plan.kind == kCallGpuMarker ? 3 * kWordBytes : 0);
  items.remove_prefix(launch.size());
  key_.assign(items);
  if (has_node) {  // Its address and fingerprint are new each time, and its vtable is the
                   // process's.
    key_.replace(kWordBytes, kWordBytes, kWordBytes, '\0')
        .replace(3 * kWordBytes, kWordBytes, kWordBytes, '\0');
    call |= static_cast<uint64_t>(process.process) << 32;
  }
  key_.append(reinterpret_cast<const char*>(&call), sizeof call);
  auto found = cache_.find(key_);
  if (found == cache_.end()) {
    cache_bytes_ += key_.size() + sizeof(decltype(cache_)::value_type);
    if (cache_bytes_ > kMaxCacheBytes) {
      cache_.clear();
      cache_bytes_ = 0;
    }
    found = cache_.emplace(key_, DecodeAfresh(probed, items, process)).first;
  }
  DecodedCall decoded = found->second;
  if (!launch.empty()) {
    decoded.correlation = ValueAt<uint32_t>(launch, kWordBytes);
    decoded.may_run_nothing = (ValueAt(launch, 2 * kWordBytes) & wire::kDuringGraphCapture) != 0;
  }
  if (has_node) {
    decoded.node = ValueAt(items, kWordBytes);
    decoded.fingerprint = ValueAt(items, 3 * kWordBytes);
  }
  return decoded;
}

DecodedCall CallDecoder::DecodeAfresh(const ProbedCall& call, std::string_view bytes,
                                      DecoderMemory& process) {
  Items items = ParseItems(bytes);
  DecodedCall decoded{.name = call.name, .kind = KindOf(call.plan)};
  if (call.plan.kind == kCallBoxed) {
    KeepOwnArguments(items, process.schema_argument_bytes);
    // Anything else means that the handle was not where it was looked for.
    if (items.text && items.text->find("::") == std::string::npos) items = {};
    decoded.hidden = IsHiddenOp(items.text.value_or(""));
  }
  if (call.plan.kind == kCallGpu || call.plan.kind >= kCallGpuMarker) {
    items.text = PlainGpuCallName(items.text ? *items.text : names_.TextOf(call.name));
    decoded.kind = KindOfGpuCall(*items.text);
  }
  if (!items.text && items.vtable != 0) items.text = NameOfNode(process.memory, items.vtable);
  if (items.text && decoded.kind == OpKind::kBackward)
    items.text->insert(0, "autograd::engine::evaluate_function: ");
  if (items.text) decoded.name = names_.Intern(*items.text);
  if (items.count && !decoded.hidden)
    decoded.inputs = names_.Intern(Inputs{.arguments = std::move(items.arguments)});
  return decoded;
}

}  // namespace torchtrace
