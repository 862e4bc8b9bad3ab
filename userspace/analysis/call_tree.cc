#include "analysis/call_tree.h"

#include <algorithm>
#include <map>

namespace torchtrace {

size_t GrowingTree::NodeOf(StackId stack, ChainId chain, size_t root) {
  size_t node = NodeOfStack(stack, root);
  for (const OpChains::Link& op : chains_.LinksOf(chain))
    node = Child(node, {.name = definitions_.TextOf(op.name), .kind = op.kind});
  return node;
}

size_t GrowingTree::NodeOfStack(StackId stack, size_t root) {
  const auto [entry, is_new] = stack_nodes_.try_emplace({root, stack}, root);
  if (!is_new) return entry->second;
  std::vector<const StackFrame*> frames = definitions_.FramesOf(stack);
  std::reverse(frames.begin(), frames.end());
  for (const StackFrame* frame : frames) {
    if (frame->kind != FrameKind::kPython) {
      entry->second =
          Child(entry->second,
                {.name = definitions_.TextOf(frame->function),
                 .kind = frame->kind == FrameKind::kLabel ? OpKind::kLabel : OpKind::kOperator,
                 .is_native = frame->kind == FrameKind::kNative});
      continue;
    }
    const SourceLine line{definitions_.TextOf(frame->file), frame->line,
                          definitions_.TextOf(frame->function), frame->in_library};
    entry->second = Child(entry->second, {.name = line.Frame(), .source = line});
  }
  return entry->second;
}

size_t GrowingTree::Child(size_t parent, const CallTree::Frame& frame) {
  const auto [known, is_new_frame] = frame_indices_.try_emplace(frame.name, frames_.size());
  if (is_new_frame) frames_.push_back(frame);
  const auto [child, is_new] = branches_[parent].children.emplace(known->first, branches_.size());
  const size_t index = child->second;
  if (is_new) branches_.push_back({.node = {.frame = known->second}});
  return index;
}

void GrowingTree::MoveInto(CallTree& tree) && {
  std::vector<size_t> pending = {0};
  while (!pending.empty()) {
    const Branch& branch = branches_[pending.back()];
    pending.pop_back();
    for (auto child = branch.children.rbegin(); child != branch.children.rend(); ++child) {
      const size_t index = child->second;
      branches_[index].node.parent = tree.nodes.size();
      branches_[index].node.depth = branch.node.depth + 1;
      pending.push_back(index);
    }
    tree.nodes.push_back(branch.node);
  }
  for (auto node = tree.nodes.rbegin(); node != tree.nodes.rend(); ++node) {
    node->total += node->self;
    if (node->depth > 0) tree.nodes[node->parent].total += node->total;
  }
  tree.frames = std::move(frames_);
}

std::vector<size_t> CallTree::StackOf(const Node& node) const {
  std::vector<size_t> stack;
  for (const Node* at = &node; at->depth > 0; at = &nodes[at->parent]) stack.push_back(at->frame);
  return stack;
}

void CallTreeBuilder::OnCall(const Call& call, Callers callers) {
  if (!call.whole) {
    beside_nodes_.partial_calls += call.count();
    beside_nodes_.in_partial_calls += call.self * call.enter.weight;
    return;
  }
  ChainId chain = ChainId::kEmpty;
  for (const OpEnter& caller : callers) chain = chains_.Extend(chain, caller);
  const StackId stack = replay_.definitions().Get(call.enter.context).stack;
  CallSums& sums =
      sums_.OfCall(call.enter.thread.process, {stack, chains_.Extend(chain, call.enter)});
  sums.count += call.count();
  sums.AddUsage(call);
  beside_nodes_.estimated |= call.enter.weight != 1;
}

void CallTreeBuilder::OnOutsideOps(ThreadId /*thread*/, const Usage& usage) {
  beside_nodes_.outside_ops += usage;
}

void CallTreeBuilder::OnGpuWork(const GpuWork& work, const Launcher* launch, bool in_scope) {
  if (!in_scope || work.kind == WorkKind::kSync || work.is_untimed) return;
  ChainId chain = ChainId::kEmpty;
  StackId stack = StackId::kNone;
  if (launch != nullptr) {
    for (const OpEnter& call : launch->Path()) chain = chains_.Extend(chain, call);
    stack = replay_.definitions().Get(launch->enter.context).stack;
  }
  CallSums& sums = gpu_work_[{stack, chain, work.name}];
  ++sums.count;
  sums.self += {.gpu = {.time = work.duration}};
}

void CallTreeBuilder::OnSample(const Sample& sample, const StackFacts& facts, bool in_window) {
  const std::string name = sample.is_in_pool ? "OpenMP pool" : thread_names_[sample.thread];
  const auto add = [&](Activity activity, Nanos time) {
    if (time == 0) return;
    Nanos& sum = samples_[{name, sample.stack, activity}];
    sum = SaturatingAdd(sum, time);
  };
  add(sample.collects_garbage ? Activity::kGc : Activity::kOps, sample.running);
  add(sample.waits_for_gil ? Activity::kGil : Activity::kBlocked, sample.blocked);
  add(Activity::kQueued, sample.queued);
  add(Activity::kThrottled, sample.throttled);
  if (in_window || sample.is_in_pool || !replay_.scope().label.empty()) return;
  const StackId stack = replay_.definitions().Get(sample.context).stack;
  ChainId chain = ChainId::kEmpty;
  for (const NameId& op : facts.ops) {
    chain = chains_.Extend(chain, {.name = op});
    sums_.OfSample(sample.thread.process, {stack, chain}) +=
        {.name = op,
         .total = {.time = sample.duration()},
         .self = {.time = &op == &facts.ops.back() ? sample.duration() : 0}};
  }
}

void CallTreeBuilder::OnScaling(ProcessId process, const Scaling& scaling,
                                const TimeSplit& /*time*/) {
  sums_.Conclude(process, scaling, replay_.definitions());
  beside_nodes_.estimated |= scaling.method != Scaling::Method::kExact;
}

void CallTreeBuilder::AddSamples(Metric metric, GrowingTree& tree) const {
  static const std::map<Activity, std::string> notes = {
      {Activity::kGil, "[waiting for the GIL]"},
      {Activity::kGc, "[collecting garbage]"},
      {Activity::kQueued, "[queued for a processor]"},
      {Activity::kThrottled, "[throttled]"},
      {Activity::kBlocked, "[blocked]"}};
  for (const auto& [key, time] : samples_) {
    const auto& [thread, stack, activity] = key;
    if (metric == Metric::kOnCpu && activity != Activity::kOps && activity != Activity::kGc)
      continue;
    size_t node = tree.NodeOf(stack, ChainId::kEmpty,
                              tree.Child(0, {.name = "[" + thread + "]", .kind = OpKind::kLabel}));
    if (activity != Activity::kOps)
      node = tree.Child(node, {.name = notes.at(activity), .kind = OpKind::kLabel});
    tree[node].self += {.time = time};
  }
}

CallTree CallTreeBuilder::Build(Metric metric) const {
  GrowingTree growing(replay_.definitions(), chains_);
  const auto add = [&](size_t node, const CallSums& sums) {
    growing[node].calls += sums.count;
    growing[node].self += sums.self;
  };
  // In order, so that a capture always gives the same file.
  const auto in_order = [](const auto& sums) {
    return std::map<typename std::decay_t<decltype(sums)>::key_type, CallSums>(sums.begin(),
                                                                               sums.end());
  };
  if (IsSampled(metric)) {
    AddSamples(metric, growing);
  } else if (metric == Metric::kGpu) {
    for (const auto& [path, sums] : in_order(gpu_work_)) {
      const auto& [stack, chain, name] = path;
      const size_t launch =
          chain != ChainId::kEmpty
              ? growing.NodeOf(stack, chain)
              : growing.Child(0, {.name = "[launch not seen]", .kind = OpKind::kLabel});
      add(growing.Child(launch, {.name = replay_.definitions().TextOf(name),
                                 .kind = OpKind::kCompiledKernel}),
          sums);
    }
  } else {
    for (const auto& [path, sums] : in_order(sums_.result()))
      add(growing.NodeOf(path.first, path.second), sums);
  }
  CallTree tree = IsSampled(metric) ? CallTree{} : beside_nodes_;
  std::move(growing).MoveInto(tree);
  return tree;
}

}  // namespace torchtrace
