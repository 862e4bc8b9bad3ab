#include "analysis/step_finder.h"

#include <algorithm>

namespace torchtrace {
namespace {

constexpr size_t kMaxCandidates = 32;

}  // namespace

void StepFinder::OnCaptureInfo(const CaptureInfo& info) {
  if (options_.step_on.empty()) options_.step_on = info.step_on;
  options_.keep_steps |= info.schedule.active > 0;
}

void StepFinder::OnEnter(const OpEnter& enter, Callers callers) {
  Process& process = processes_[enter.thread.process];
  if (!process.first_op) process.first_op = enter.time;
  if (enter.resumed) return;
  if (enter.starts_module != NameId::kNone) {
    const bool has_room = process.candidates.size() < kMaxCandidates ||
                          process.candidates.contains({StepSource::kModule, enter.starts_module});
    process.current_module =
        has_room ? &CandidateOf(process, StepSource::kModule, enter.starts_module, enter.thread.tid)
                 : nullptr;
    if (has_room && enter.revises_start) process.current_module->series.ForgetBeginning();
    if (has_room) process.current_module->series.BeginStep(enter.time, process.work, callers);
  }
  const bool is_label = enter.kind == OpKind::kLabel;
  if (is_label && IsOutermostLabel(enter, callers, kDataLoaderLabel)) {
    CandidateOf(process, StepSource::kDataLoader, enter.name, enter.thread.tid)
        .series.BeginStep(enter.time, process.work, callers);
  } else if (is_label && IsOutermostLabel(enter, callers, kOptimizerLabel)) {
    const ContextId previous = std::exchange(process.optimizer_context, enter.context);
    const bool same_place = previous == enter.context;
    process.optimizer_follows_another =
        (process.runs_backward || !same_place) && process.ops_at_optimizer_end == process.work.ops;
  }
  if (is_label || IsGpuCall(enter.kind)) return;
  process.runs_backward |= enter.kind == OpKind::kBackward;
  ++process.work.ops;
  if (definitions_.Get(enter.context).module == NameId::kNone) return;
  ++process.work.module_ops;
  if (process.current_module != nullptr) ++process.current_module->ops;
}

void StepFinder::OnCall(const Call& call, Callers callers) {
  Process& process = processes_[call.enter.thread.process];
  process.last_op_end = std::max(process.last_op_end, call.end());
  if (call.ending != Ending::kReturned) return;
  if (call.enter.kind == OpKind::kLabel) {
    const auto optimizer = process.candidates.find({StepSource::kOptimizer, NameId::kNone});
    if (optimizer != process.candidates.end())
      optimizer->second.series.TakeInLabel(call, process.work);
  }
  const auto end_step = [&](StepSeries& series) {
    series.EndStep(call.end(), process.work, process.first_op.value_or(call.enter.time));
  };
  const auto is_namesake = [&](const OpEnter& caller) { return caller.name == call.enter.name; };
  if (!options_.step_on.empty()) {
    if (definitions_.TextOf(call.enter.name) == options_.step_on &&
        std::none_of(callers.begin(), callers.end(), is_namesake)) {
      end_step(
          CandidateOf(process, StepSource::kNamed, call.enter.name, call.enter.thread.tid).series);
    }
  } else if (IsOutermostLabel(call.enter, callers, kOptimizerLabel)) {
    const bool is_first = !process.candidates.contains({StepSource::kOptimizer, NameId::kNone});
    StepSeries& series =
        CandidateOf(process, StepSource::kOptimizer, call.enter.name, call.enter.thread.tid).series;
    if (process.optimizer_follows_another && !is_first) {
      series.ExtendStep(call.end(), process.work);
    } else {
      end_step(series);
    }
    process.ops_at_optimizer_end = process.work.ops;
  }
}

void StepFinder::OnGap() {
  for (const auto& [id, process] : processes_) OnGap(id);
}

void StepFinder::OnGap(ProcessId id) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return;
  for (auto& [key, candidate] : found->second.candidates) candidate.series.Taint();
}

void StepFinder::OnBeat(const Beat& beat, const std::optional<Step>& step) {
  if (beat.source >= StepSource::kNone) return;
  auto& beats = processes_[beat.thread.process].beats;
  if (!beats || beats->first != beat.source || beats->second.marker != beat.marker)
    beats.emplace(beat.source,
                  Candidate{StepSeries(options_.keep_steps), beat.marker, beat.thread.tid});
  if (step) beats->second.series.Add(*step);
}

ProcessSteps StepFinder::OnProcessEnd(ProcessId id, const Scaling& scaling) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return {};
  Process& process = found->second;
  process.scaling = scaling;
  for (auto& [key, candidate] : process.candidates)
    candidate.series.Finish(process.last_op_end, process.work);
  // After a gap in the file it starts again, and its steps go on.
  process.first_op.reset();
  process.work = {};
  ProcessSteps steps = OwnSteps(process);
  // Workers come and go for as long as a job runs, so only what may be needed is kept.
  const auto [lead, best] = ChooseLead();
  if (id != lead && (!options_.keep_steps || Choose(process).source != best.source))
    processes_.erase(found);
  return steps;
}

ProcessSteps StepFinder::OwnSteps(const Process& process) const {
  const auto [source, candidate] = Choose(process);
  if (candidate == nullptr) return {};
  const StepSeries& series = candidate->series;
  StepSummary summary =
      series.statistics().Summarize(source, definitions_.TextOf(candidate->marker));
  // The count must go with the rows, which are scaled up.
  summary.uncounted = GoesByBeats(process) ? process.scaling.uncounted_steps
                                           : Scaled(summary.count, process.scaling.all_calls - 1);
  summary.count = SaturatingAdd(summary.count, summary.uncounted);
  return {std::move(summary), {series.recent().begin(), series.recent().end()}};
}

bool StepFinder::HasMade(uint64_t steps) const {
  // Gradients may be accumulated over many batches before the first optimizer step shows.
  constexpr uint64_t kBatchesToWaitForAnOptimizer = 64;
  const auto [lead, choice] = ChooseLead();
  if (choice.candidate == nullptr) return false;
  const bool expects_optimizer =
      choice.source > StepSource::kOptimizer &&
      std::any_of(processes_.begin(), processes_.end(),
                  [](const auto& entry) { return entry.second.runs_backward; });
  return choice.candidate->series.count() >=
         (expects_optimizer ? std::max(steps, kBatchesToWaitForAnOptimizer) : steps);
}

FoundSteps StepFinder::Result() const {
  const auto [lead, best] = ChooseLead();
  if (best.candidate == nullptr) return {.summary = {.marker = options_.step_on}};
  ProcessSteps own = OwnSteps(processes_.at(lead));
  FoundSteps found{.summary = std::move(own.summary),
                   .lead = lead,
                   .lead_thread = best.candidate->thread,
                   .recent = std::move(own.recent)};
  for (const auto& [id, process] : processes_) {
    const Choice choice = Choose(process);
    if (choice.source == best.source) found.by_process[id] = choice.candidate->series.steps();
  }
  return found;
}

StepFinder::Candidate& StepFinder::CandidateOf(Process& process, StepSource source, NameId marker,
                                               uint32_t thread) const {
  const CandidateKey key{source, source == StepSource::kModule ? marker : NameId::kNone};
  return process.candidates
      .try_emplace(key, Candidate{StepSeries(options_.keep_steps), marker, thread})
      .first->second;
}

bool StepFinder::IsOutermostLabel(const OpEnter& enter, Callers callers,
                                  std::string_view prefix) const {
  const auto matches = [&](const OpEnter& op) {
    return op.kind == OpKind::kLabel && definitions_.TextOf(op.name).starts_with(prefix);
  };
  return matches(enter) && std::none_of(callers.begin(), callers.end(), matches);
}

bool StepFinder::GoesByBeats(const Process& process) const {
  if (process.scaling.method == Scaling::Method::kExact || !process.beats) return false;
  const Candidate& beats = process.beats->second;
  return !beats.series.empty() &&
         (options_.step_on.empty() || definitions_.TextOf(beats.marker) == options_.step_on);
}

StepFinder::Choice StepFinder::Choose(const Process& process) const {
  if (GoesByBeats(process)) return {process.beats->first, &process.beats->second};
  Choice best;
  for (const auto& [key, candidate] : process.candidates) {
    const StepSource source = key.first;
    if (!options_.step_on.empty() && source != StepSource::kNamed) continue;
    if (candidate.series.empty()) continue;
    if (source < best.source || (source == best.source && candidate.ops > best.candidate->ops)) {
      best = {source, &candidate};
    }
  }
  return best;
}

std::pair<ProcessId, StepFinder::Choice> StepFinder::ChooseLead() const {
  std::pair<ProcessId, Choice> lead;
  for (const auto& [id, process] : processes_) {
    const Choice choice = Choose(process);
    if (choice.candidate == nullptr || choice.source > lead.second.source) continue;
    if (choice.source < lead.second.source ||
        choice.candidate->series.count() > lead.second.candidate->series.count()) {
      lead = {id, choice};
    }
  }
  return lead;
}

}  // namespace torchtrace
