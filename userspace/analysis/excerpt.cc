#include "analysis/excerpt.h"

#include <algorithm>

namespace torchtrace {
namespace {

bool ReachesInto(const ExcerptChoice& choice, Nanos begin, Nanos end) {
  return begin < choice.end && end > choice.begin;
}

Track TrackOfThread(ThreadId thread, Track::Kind kind) {
  return {.process = thread.process, .id = thread.tid, .kind = kind};
}

}  // namespace

void ExcerptBuilder::Sieve::Add(const Happening& happening, size_t most) {
  if (happening.duration <= longest_left_out) {
    ++left_out;
    return;
  }
  kept.push_back(happening);
  if (kept.size() > 2 * most) CutTo(most);
}

void ExcerptBuilder::Sieve::CutTo(size_t most) {
  if (kept.size() <= most) return;
  const auto first_out = kept.begin() + static_cast<ptrdiff_t>(most);
  std::nth_element(kept.begin(), first_out, kept.end(),
                   [](const Happening& a, const Happening& b) { return a.duration > b.duration; });
  longest_left_out = first_out->duration;
  left_out +=
      std::erase_if(kept, [&](const Happening& each) { return each.duration <= longest_left_out; });
}

ExcerptBuilder::ExcerptBuilder(const Survey& survey, const std::vector<ExcerptChoice>& choices,
                               ExcerptLimits limits)
    : lead_(survey.steps.lead),
      limits_(limits),
      // The choices lie in the selected steps, whose edges must cut no worker's call and no sample.
      replay_(*this, {.label = survey.scope.label}) {
  for (const ExcerptChoice& choice : choices) excerpts_.push_back({choice});
}

bool ExcerptBuilder::IsWanted(Nanos begin, Nanos end) const {
  return std::any_of(excerpts_.begin(), excerpts_.end(),
                     [&](const Growing& each) { return ReachesInto(each.choice, begin, end); });
}

void ExcerptBuilder::Add(Happening happening, ContextId context) {
  const Context& place = replay_.definitions().Get(context);
  if (happening.stack == StackId::kNone) happening.stack = place.stack;
  happening.module = place.module;
  for (Growing& excerpt : excerpts_) {
    if (!ReachesInto(excerpt.choice, happening.begin, happening.begin + happening.duration))
      continue;
    (happening.track.kind == Track::Kind::kSamples ? excerpt.samples : excerpt.calls)
        .Add(happening, limits_.happenings);
  }
}

void ExcerptBuilder::OnCall(const Call& call, Callers /*callers*/) {
  const OpEnter& enter = call.enter;
  if (!IsWanted(enter.time, call.end())) return;
  Add({.track = TrackOfThread(enter.thread, Track::Kind::kCalls),
       .begin = enter.time,
       .duration = call.duration,
       .name = enter.name,
       .inputs = enter.inputs,
       .op_kind = enter.kind,
       .is_whole = call.whole},
      enter.context);
}

void ExcerptBuilder::OnGpuWork(const GpuWork& work, const Launcher* launch, bool in_scope) {
  if (!in_scope || work.is_untimed || work.kind == WorkKind::kSync) return;
  Add({.track = {work.process, true, work.device, work.stream, Track::Kind::kStream},
       .begin = work.start,
       .duration = work.duration,
       .name = work.name,
       .launcher = launch != nullptr ? launch->owner->enter.name : NameId::kNone,
       .work_kind = work.kind},
      launch != nullptr ? launch->enter.context : ContextId::kNone);
}

void ExcerptBuilder::OnSample(const Sample& sample, const StackFacts& facts, bool /*in_window*/) {
  const Nanos begin = sample.time - sample.duration();
  // A pool has a thread for each processor, and they all do what the op's own thread does.
  if (sample.is_in_pool || !IsWanted(begin, sample.time)) return;
  const auto times = SplitTime(sample, facts).times;
  Add({.track = TrackOfThread(sample.thread, Track::Kind::kSamples),
       .begin = begin,
       .duration = sample.duration(),
       .name = facts.ops.empty() ? NameId::kNone : facts.ops.back(),
       .stack = sample.stack,
       .activity =
           static_cast<Activity>(std::max_element(times.begin(), times.end()) - times.begin())},
      sample.context);
}

Excerpt ExcerptBuilder::Finish(Growing& growing) {
  Excerpt excerpt{.choice = growing.choice};
  std::map<Track, std::vector<Happening>> tracks;
  for (Sieve* sieve : {&growing.calls, &growing.samples}) {
    sieve->CutTo(limits_.happenings);
    excerpt.shorter_left_out += sieve->left_out;
    excerpt.longest_left_out = std::max(excerpt.longest_left_out, sieve->longest_left_out);
    for (const Happening& happening : sieve->kept) tracks[happening.track].push_back(happening);
  }
  const auto sleeps = [](const Happening& each) { return each.activity == Activity::kBlocked; };
  for (auto& [track, happenings] : tracks) {
    const ThreadId thread{track.process, track.id};
    const uint32_t pid = pids_[track.process];
    if (track.id != pid && !tracks.contains(TrackOfThread(thread, Track::Kind::kCalls)) &&
        std::all_of(happenings.begin(), happenings.end(), sleeps))
      continue;
    std::stable_sort(happenings.begin(), happenings.end(), [](const auto& a, const auto& b) {
      return std::pair(a.begin, b.duration) < std::pair(b.begin, a.duration);
    });
    excerpt.rows.push_back(
        {track, pid, track.is_on_gpu ? "" : thread_names_[thread], std::move(happenings)});
  }
  std::stable_partition(excerpt.rows.begin(), excerpt.rows.end(),
                        [&](const Excerpt::Row& row) { return row.track.process == lead_; });
  if (excerpt.rows.size() > limits_.rows) {
    excerpt.rows_left_out = excerpt.rows.size() - limits_.rows;
    excerpt.rows.resize(limits_.rows);
  }
  return excerpt;
}

std::vector<Excerpt> ExcerptBuilder::Build() && {
  std::vector<Excerpt> excerpts;
  excerpts.reserve(excerpts_.size());
  for (Growing& growing : excerpts_) excerpts.push_back(Finish(growing));
  return excerpts;
}

}  // namespace torchtrace
