#include "analysis/row_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace torchtrace {
namespace {

// A row while the sums under it are added up.
struct Group {
  OpRow row;
  std::map<std::string, std::pair<Nanos, SourceLine>> lines;  // By location.
  std::vector<std::set<std::string>> dtypes;

  void AddDtypes(const Inputs& inputs) {
    dtypes.resize(inputs.arguments.size());
    for (size_t i = 0; i < dtypes.size(); ++i) {
      if (std::string dtype = DtypeOf(inputs.arguments[i]); !dtype.empty())
        dtypes[i].insert(std::move(dtype));
    }
  }

  void AddLine(const SourceLine& line, Nanos time) {
    auto& [sum, known] = lines.try_emplace(line.Location(), 0, line).first->second;
    sum = SaturatingAdd(sum, time);
    if (line.function < known.function)
      known = line;  // So that the order of adding is of no account.
  }

  OpRow Finish() && {
    const auto top = std::max_element(lines.begin(), lines.end(), [](const auto& a, const auto& b) {
      return a.second.first < b.second.first;
    });
    if (top != lines.end()) row.top_line = top->second.second;
    for (const std::set<std::string>& names : dtypes)
      row.dtypes.push_back(fmt::to_string(fmt::join(names, "|")));
    return std::move(row);
  }
};

}  // namespace

OpRowKey IdentityOf(const OpRow& row) {
  std::vector<std::string> frames;
  frames.reserve(row.stack.size());
  for (const SourceLine& line : row.stack) frames.push_back(line.Frame());
  return std::tuple(row.name, row.shapes, std::move(frames), row.module, row.pid, row.tid,
                    row.thread);
}

absl::StatusOr<Grouping> ParseGrouping(std::string_view text) {
  Grouping grouping;
  const std::map<std::string, bool*> flags = {{"shapes", &grouping.shapes},
                                              {"module", &grouping.module},
                                              {"thread", &grouping.thread},
                                              {"process", &grouping.process}};
  for (const std::string& word : std::vector<std::string>(absl::StrSplit(std::string(text), ','))) {
    if (flags.contains(word)) {
      *flags.at(word) = true;
    } else if (word == "stack") {
      grouping.stack_depth = kWholeStack;
    } else if (!word.starts_with("stack:") ||
               !absl::SimpleAtoi(word.substr(6), &grouping.stack_depth) ||
               grouping.stack_depth == 0) {
      return Problem(
          absl::StatusCode::kInvalidArgument, fmt::format("rows cannot be grouped by '{}'", word),
          "Use shapes, stack, stack:N, module, thread or process, or several with commas.");
    }
  }
  return grouping;
}

RowTable::Key RowTable::KeyOf(NameId name, ContextId context, InputsId inputs,
                              ThreadId thread) const {
  const ThreadId owner{grouping_.thread || grouping_.process ? thread.process : ProcessId::kNone,
                       grouping_.thread ? thread.tid : 0};
  return {name, context, grouping_.shapes ? inputs : InputsId::kNone, owner};
}

[[gnu::flatten]] void RowTable::Add(const Call& call) {
  const OpEnter& enter = call.enter;
  CallSums& sums = sums_.OfCall(enter.thread.process,
                                KeyOf(enter.name, enter.context, enter.inputs, enter.thread));
  sums.AddUsage(call);
  sums.count += call.count();
  sums.exceptions += call.ending == Ending::kThrew ? enter.weight : 0;
}

void RowTable::AddUsage(const Call& call) {
  const OpEnter& enter = call.enter;
  sums_
      .OfEarlierCall(enter.thread.process, enter.time,
                     KeyOf(enter.name, enter.context, enter.inputs, enter.thread))
      .AddUsage(call);
}

void RowTable::AddSample(const Sample& sample, const StackFacts& facts, bool in_window) {
  if (facts.ops.empty()) return;
  const ProcessId process = sample.thread.process;
  if (sample.is_in_pool) {
    const Key key =
        KeyOf(facts.ops.back(), sample.context, InputsId::kNone, {process, sample.serves});
    sums_.Directly(key) += {.name = facts.ops.back(), .pool_time = sample.running};
    return;
  }
  for (size_t depth = 0; !in_window && depth < facts.ops.size(); ++depth) {
    const NameId name = facts.ops[depth];
    sums_.OfSample(process, KeyOf(name, sample.context, InputsId::kNone, sample.thread)) +=
        {.name = name,
         .total = {.time = sample.duration()},
         .self = {.time = depth + 1 == facts.ops.size() ? sample.duration() : 0},
         .is_sampled = true};
  }
}

std::vector<OpRow> RowTable::Rows(const Definitions& definitions, const Owners& owners) const {
  // By context, so that each stack is put in words once.
  std::vector<const std::pair<const Key, CallSums>*> entries;
  entries.reserve(sums_.result().size());
  for (const auto& entry : sums_.result()) entries.push_back(&entry);
  std::sort(entries.begin(), entries.end(), [](auto* a, auto* b) {
    return std::get<ContextId>(a->first) < std::get<ContextId>(b->first);
  });

  std::map<OpRowKey, Group> groups;
  ContextId described = ContextId::kNone;
  std::vector<SourceLine> stack;
  for (const auto* entry : entries) {
    const auto& [key, sums] = *entry;
    if (std::exchange(described, std::get<ContextId>(key)) != std::get<ContextId>(key))
      stack = DescribeStack(definitions, described);
    const OpRow blank = Identify(key, stack, definitions, owners);
    Group& group = groups.try_emplace(IdentityOf(blank), Group{blank}).first->second;
    group.row.count += sums.count;
    group.row.exceptions += sums.exceptions;
    group.row.total += sums.total;
    group.row.self += sums.self;
    group.row.pool_time = SaturatingAdd(group.row.pool_time, sums.pool_time);
    group.row.is_sampled |= sums.is_sampled;
    group.AddDtypes(definitions.Get(std::get<InputsId>(key)));
    if (const SourceLine* line = UserLine(stack))
      group.AddLine(*line, SaturatingAdd(sums.total.time, sums.total.gpu.time));
  }
  std::vector<OpRow> rows;
  rows.reserve(groups.size());
  for (auto& [identity, group] : groups) {
    // A pool's samples alone make no row.
    if (group.row.pool_time == 0 || group.row.count > 0 || group.row.total.time > 0)
      rows.push_back(std::move(group).Finish());
  }
  return rows;
}

OpRow RowTable::Identify(const Key& key, const std::vector<SourceLine>& stack,
                         const Definitions& definitions, const Owners& owners) const {
  const auto& [name, context, inputs, owner] = key;
  OpRow row{.name = definitions.TextOf(name), .tid = owner.tid};
  if (inputs != InputsId::kNone) row.shapes = ShapesOf(definitions.Get(inputs));
  row.stack.assign(stack.begin(), stack.begin() + static_cast<ptrdiff_t>(std::min(
                                                      stack.size(), grouping_.stack_depth)));
  if (grouping_.module) row.module = definitions.TextOf(definitions.Get(context).module);
  if (const auto pid = owners.pids.find(owner.process); pid != owners.pids.end())
    row.pid = pid->second;
  if (const auto thread = owners.thread_names.find(owner); thread != owners.thread_names.end())
    row.thread = thread->second;
  return row;
}

}  // namespace torchtrace
