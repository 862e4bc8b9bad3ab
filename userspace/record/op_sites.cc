#include "record/op_sites.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "bpf/events.h"
#include "target/cpu_use.h"
#include "target/op_names.h"
#include "target/op_signature.h"

namespace torchtrace {
namespace {

constexpr unsigned kMaxThreads = 4;

std::optional<ArgumentType> TypeToRead(const Parameter& parameter, bool wants_integers) {
  const auto tensor = [&](ArgumentType type) {
    return parameter.slot ? type : kArgumentLostTensor;
  };
  const auto integers = [&](ArgumentType type) {
    return wants_integers && parameter.slot ? std::optional(type) : std::nullopt;
  };
  switch (parameter.type) {
    case ParameterType::kTensor:
      return tensor(kArgumentTensor);
    case ParameterType::kOptionalTensor:
      return tensor(kArgumentOptionalTensor);
    case ParameterType::kOldOptionalTensor:
      return tensor(kArgumentOldOptionalTensor);
    case ParameterType::kIntegers:
      return integers(kArgumentIntegers);
    case ParameterType::kBool:
      return integers(kArgumentBool);
    case ParameterType::kThreeBools:
      return integers(kArgumentThreeBools);
    case ParameterType::kOther:
      break;
  }
  return std::nullopt;
}

CallPlan PlanArguments(std::string_view name,
                       const std::optional<std::vector<Parameter>>& parameters) {
  const CallPlan unknown{.kind = kCallOp, .argument_count = kUnknownArgumentCount};
  if (!parameters || parameters->size() > kMaxListedArguments) return unknown;
  CallPlan plan{.kind = kCallOp, .argument_count = static_cast<uint8_t>(parameters->size())};
  // A convolution's FLOPs depend on its stride, padding and flags.
  const bool wants_integers = name == "aten::convolution" || name == "aten::_convolution" ||
                              name == "aten::convolution_backward";
  for (uint8_t position = 0; position < plan.argument_count; ++position) {
    const Parameter& parameter = (*parameters)[position];
    const std::optional<ArgumentType> type = TypeToRead(parameter, wants_integers);
    if (!type) continue;
    if (plan.planned == kMaxPlannedArguments) return unknown;
    plan.arguments[plan.planned++] = {static_cast<uint8_t>(*type),
                                      static_cast<uint8_t>(parameter.slot.value_or(0)), position};
  }
  return plan;
}

}  // namespace

absl::StatusOr<FunctionSites> FindFunctionSites(Disassembler& disassembler, const ElfFile& file,
                                                const Symbol& function, ExitsAt exits) {
  const auto code = [&](uint64_t address) { return file.BytesAt(address); };
  FunctionSites sites;
  TT_ASSIGN_OR_RETURN(sites.entry, FindEntrySite(disassembler, code, function.address));
  TT_ASSIGN_OR_RETURN(const FlowGraph graph,
                      BuildFlowGraph(disassembler, code, {function.address, function.size}));
  const auto find_exits = exits == ExitsAt::kReturns         ? FindReturnSites
                          : exits == ExitsAt::kAfterAllCalls ? FindSitesAfterAllCalls
                                                             : FindExitSites;
  TT_ASSIGN_OR_RETURN(sites.exits, find_exits(graph));
  return sites;
}

absl::StatusOr<std::vector<OpSites>> FindOpSites(const ElfFile& file,
                                                 const std::vector<Symbol>& calls) {
  const OpSchemas schemas(file.SectionBytes(".rodata"));
  std::vector<OpSites> ops;
  std::vector<Symbol> functions;
  for (const Symbol& call : calls) {
    const std::string op(OpOfCallSymbol(call.name).value_or(""));
    // With no schema the overload cannot be split off, so the name does not pose as an aten:: one.
    std::string name = schemas.NameOf(op).value_or("at::_ops::" + op);
    if (IsHiddenOp(name)) continue;
    const CallPlan plan =
        PlanArguments(name, ParametersOf(call.name, schemas.SchemaOf(op).value_or("")));
    ops.push_back({std::move(name), plan, FunctionSites{}, std::nullopt, op});
    functions.push_back(call);
  }

  // Any more threads would take their time from the job.
  std::vector<std::unique_ptr<Disassembler>> disassemblers(
      std::clamp(IdleProcessors() + 1, 1U, kMaxThreads));
  for (auto& disassembler : disassemblers) {
    TT_ASSIGN_OR_RETURN(disassembler, Disassembler::Create());
  }
  std::atomic<size_t> next = 0;
  std::vector<std::thread> threads;
  threads.reserve(disassemblers.size());
  for (auto& disassembler : disassemblers) {
    threads.emplace_back([&] {
      for (size_t i = next++; i < ops.size(); i = next++) {
        ops[i].sites = FindFunctionSites(*disassembler, file, functions[i]);
        ops[i].guard =
            FindGuard(*disassembler, file.BytesAt(functions[i].address), functions[i].address);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return ops;
}

}  // namespace torchtrace
