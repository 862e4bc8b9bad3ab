#include "analysis/host_growth.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "analysis/describe.h"
#include "analysis/growth.h"
#include "analysis/host_advice.h"
#include "analysis/line_shares.h"
#include "analysis/out_of_memory.h"
#include "analysis/part.h"

namespace torchtrace {
namespace {

using Figure = absl::FunctionRef<double(const Breakdown&)>;

double Resident(const Breakdown& breakdown, Part part) {
  return static_cast<double>(breakdown.rss[part]);
}

double Private(const Breakdown& breakdown) {
  return static_cast<double>(TotalOf(breakdown.rss)) - Resident(breakdown, Part::kFiles);
}

class Diagnostician {
 public:
  Diagnostician(const ProcessHistory& history, const Definitions& definitions,
                TensorEvidence tensors)
      : history_(history),
        samples_(history.samples),
        definitions_(definitions),
        tensors_(std::move(tensors)),
        findings_(tensors_.findings) {}

  std::vector<Finding> Diagnose() && {
    CheckTensors();
    CheckCopies();
    CheckPart(Part::kSharedMemory, "shared_memory", "Shared memory grows", advice::kSharedMemory);
    CheckPart(Part::kPython, "python_growth", "Python objects pile up", advice::kPython);
    CheckPart(Part::kAnonymous, "mmap_growth", "Mappings outside malloc grow", advice::kMappings);
    CheckPart(Part::kStacks, "mmap_growth", "Threads' stacks grow", advice::kMappings);
    CheckHeap();
    CheckFragmentation();
    SortByWeight(findings_);
    if (history_.kill) {
      findings_.insert(findings_.begin(),
                       ExplainKill(history_, *history_.kill, definitions_, tensors_, findings_));
    } else {
      AddTimeLeft();
    }
    return std::move(findings_);
  }

 private:
  std::optional<Growth> GrowthOf(Figure figure, double sensitivity = 1) const {
    constexpr double kLeastGain = 2 << 20;
    constexpr double kLeastShareOfProcess = 0.002;
    if (samples_.empty()) return std::nullopt;
    std::vector<Level> readings;
    for (const HostMemory& sample : samples_)
      readings.push_back({sample.time, figure(sample.breakdown)});
    const double least =
        std::max(kLeastGain, kLeastShareOfProcess * Private(samples_.back().breakdown));
    return GrowthBeyondSwings(readings, least / sensitivity);
  }

  std::optional<Growth> GrowthOf(Part part) const {
    return GrowthOf([&](const Breakdown& breakdown) { return Resident(breakdown, part); });
  }

  // Since the first third, which holds any warming up.
  std::vector<LineShare> LaterLines(ShareFilter counts) const {
    const std::vector<StackShare>& last = samples_.back().stacks;
    std::vector<LineShare> lines =
        LineShares(definitions_, last, counts, samples_[samples_.size() / 3].stacks);
    return !lines.empty() ? lines : LineShares(definitions_, last, counts);
  }

  std::vector<LineShare> LinesOf(Part part, uint8_t without_flags) const {
    return LaterLines([&](const StackShare& share) {
      return share.kind == static_cast<uint8_t>(part) && (share.flags & without_flags) == 0;
    });
  }

  std::string Rise(std::string_view what, Figure figure) const {
    return fmt::format("{} went from {} to {} in {}", what,
                       FormatEstimate(figure(samples_.front().breakdown)),
                       FormatEstimate(figure(samples_.back().breakdown)),
                       FormatDuration(samples_.back().time - samples_.front().time));
  }

  std::string RiseOf(Part part) const {
    return Rise(fmt::format("\"{}\"", WordsFor(part)),
                [&](const Breakdown& breakdown) { return Resident(breakdown, part); });
  }

  bool IsInOneDnn(StackId stack) const {
    const std::vector<const StackFrame*> frames = definitions_.FramesOf(stack);
    return std::any_of(frames.begin(), frames.end(), [&](const StackFrame* frame) {
      const std::string& name = definitions_.TextOf(frame->function);
      if (frame->kind == FrameKind::kOp) return name.starts_with("aten::mkldnn_");
      return frame->kind == FrameKind::kNative && name.starts_with("dnnl");
    });
  }

  // With shapes that it has met before, oneDNN takes no new memory of its own.
  bool OneDnnGrowsAt(const std::string& location) const {
    const auto is_its_own = [&](const StackShare& share) {
      const auto part = static_cast<Part>(share.kind);
      return (part == Part::kHeap || part == Part::kAnonymous) && share.flags == 0 &&
             IsInOneDnn(share.stack);
    };
    const std::vector<LineShare> lines = LineShares(
        definitions_, samples_.back().stacks, is_its_own, samples_[samples_.size() / 3].stacks);
    return !lines.empty() && lines[0].location == location;
  }

  void Add(Finding finding, const std::vector<LineShare>& lines) {
    finding.pid = history_.process.pid;
    const auto named = std::find_if(lines.begin(), lines.end(),
                                    [](const LineShare& line) { return !line.location.empty(); });
    // A line with a sliver of the bytes is not the cause.
    if (finding.location.empty() && named != lines.end() && named->bytes >= lines[0].bytes / 4)
      finding.location = named->location;
    for (size_t i = 0; i < std::min(lines.size(), kListedLines); ++i) {
      if (lines[i].bytes < lines[0].bytes / 20) break;
      const std::string inner = DescribeInnerFrames(definitions_, lines[i].stack);
      finding.evidence.push_back(
          fmt::format("{:.0f}% of it came in at {}{}{}", 100 * lines[i].bytes / SumOf(lines),
                      LineOrNone(lines[i]), inner.empty() ? "" : ", ", inner));
    }
    const bool is_cache = finding.kind == "heap_growth" || finding.kind == "mmap_growth";
    if (is_cache && OneDnnGrowsAt(finding.location)) finding.advice = advice::kShapeCache;

    const auto same = std::find_if(findings_.begin(), findings_.end(), [&](const Finding& other) {
      return other.kind == finding.kind;
    });
    if (same == findings_.end()) return findings_.push_back(std::move(finding));
    if (finding.bytes_per_second > same->bytes_per_second) std::swap(finding, *same);
    same->bytes_per_second += finding.bytes_per_second;
    same->summary += ". " + finding.summary;
    same->evidence.insert(same->evidence.end(), finding.evidence.begin(), finding.evidence.end());
  }

  static Finding Make(std::string_view kind, std::string_view what, double rate,
                      std::string evidence, std::string_view advice) {
    return {.kind = std::string(kind),
            .bytes_per_second = rate,
            .summary = fmt::format("{} at {}", what, FormatRate(rate)),
            .evidence = {std::move(evidence)},
            .advice = std::string(advice)};
  }

  void CheckPart(Part part, std::string_view kind, std::string_view what, std::string_view advice) {
    if (const std::optional<Growth> growth = GrowthOf(part)) {
      Add(Make(kind, what, growth->per_second(), RiseOf(part), advice),
          LinesOf(part, StackShare::kCopiedOnWrite));
    }
  }

  void CheckTensors() {
    const std::optional<Growth> growth = GrowthOf(Part::kTensors);
    if (tensors_.is_exact || !findings_.empty() || !growth) return;
    Finding finding = Make("tensor_growth", "Tensors pile up", growth->per_second(),
                           RiseOf(Part::kTensors), advice::kTensors);
    finding.location = tensors_.keeping_location;
    Add(std::move(finding), {});
  }

  void CheckCopies() {
    const auto inherited = [](const Breakdown& b) {
      return static_cast<double>(b.inherited_bytes);
    };
    const std::optional<Growth> growth =
        GrowthOf([&](const Breakdown& b) { return -inherited(b); });
    if (!growth) return;
    const std::vector<LineShare> lines = LaterLines(
        [](const StackShare& share) { return (share.flags & StackShare::kCopiedOnWrite) != 0; });
    // A page also stops being shared when all the others have copied it, which costs nothing here.
    if (SumOf(lines) < growth->bytes / 4) return;
    Add(Make("copy_on_write", "Pages that were shared since a fork are copied",
             growth->per_second(), Rise("What is still shared", inherited), advice::kCopyOnWrite),
        lines);
  }

  void CheckFragmentation() {
    const std::optional<Growth> growth = GrowthOf(Part::kFreedHeap);
    // A job that frees what it held leaves holes too, but does not grow.
    const std::optional<Growth> whole = growth ? GrowthOf(Private) : std::nullopt;
    if (!growth || !whole) return;
    Finding finding = Make("fragmentation", "Heap that is freed but still resident grows",
                           std::min(growth->per_second(), whole->per_second()),
                           RiseOf(Part::kFreedHeap), advice::kFragmentation);
    finding.evidence.push_back(RiseOf(Part::kHeap));
    const std::vector<LineShare> lines = LinesOf(Part::kFreedHeap, StackShare::kCopiedOnWrite);
    // Where one line piles up blocks and leaves holes between them, the pile is the cause.
    SortByWeight(findings_);
    for (Finding& pile : findings_) {
      const bool is_in_heap = pile.kind == "tensor_growth" || pile.kind == "graph_growth";
      if (is_in_heap && pile.bytes_per_second >= finding.bytes_per_second)
        return pile.evidence.push_back("They leave holes too: " + finding.evidence.front());
      if (pile.kind != "heap_growth" || lines.empty() || pile.location != lines[0].location ||
          pile.bytes_per_second < finding.bytes_per_second / 5)
        continue;
      pile.summary += fmt::format(", and the holes that they leave in the heap at {} more",
                                  FormatRate(finding.bytes_per_second));
      pile.bytes_per_second += finding.bytes_per_second;
      pile.evidence.push_back(finding.evidence.front());
      return;
    }
    Add(std::move(finding), lines);
  }

  void CheckHeap() {
    // A node's edges, saved variables and their tensors are blocks of their own, and come to a few
    // times its size.
    constexpr double kGraphBytesPerNodeByte = 5;
    const bool is_glibc = samples_.empty() || samples_.back().breakdown.allocator.empty();
    const Part part = is_glibc ? Part::kHeap : Part::kUnexplained;
    const std::optional<Growth> growth = GrowthOf(part);
    // Nodes are counted exactly, so less of their growth is needed to be sure of it.
    const std::optional<Growth> graph = GrowthOf(
        [](const Breakdown& b) {
          return kGraphBytesPerNodeByte * static_cast<double>(b.node_bytes);
        },
        2);
    double in_graph = 0;
    if (graph) {
      const auto heap = [](const Breakdown& b) { return Resident(b, Part::kHeap); };
      const std::optional<Growth> slight = GrowthOf(heap, 8);
      in_graph = slight ? std::min(graph->per_second(), slight->per_second())
                        : graph->per_second() / kGraphBytesPerNodeByte;
      AddGraph(in_graph);
    }
    if (!growth) return;
    const double rest = growth->per_second() - in_graph;
    if (rest < growth->per_second() / 4) return;

    Finding finding = Make("heap_growth", "Heap blocks other than tensors pile up", rest,
                           RiseOf(part), advice::kHeap);
    if (!is_glibc) {
      finding.evidence.push_back(
          fmt::format("The job uses {}, whose live blocks cannot be told from freed ones or from "
                      "other mappings",
                      samples_.back().breakdown.allocator));
    }
    const std::vector<LineShare> lines = LinesOfHeap(part, finding);
    Add(std::move(finding), lines);
  }

  std::vector<LineShare> LinesOfHeap(Part part, Finding& finding) const {
    if (history_.heap && history_.heap->live_bytes > 0) {
      return LineShares(definitions_, history_.heap->stacks, [](const StackShare& share) {
        return share.kind == static_cast<uint8_t>(HeapFigure::kLive);
      });
    }
    // A block often takes the place of a tensor, which then is what touches new pages.
    std::vector<LineShare> all = LinesOf(part, StackShare::kCopiedOnWrite);
    std::vector<LineShare> own =
        LinesOf(part, StackShare::kCopiedOnWrite | StackShare::kHeldAnotherBlock);
    if (!all.empty() && OneDnnGrowsAt(all[0].location)) return all;
    if (SumOf(own) >= SumOf(all) / 10) return own;
    finding.evidence.emplace_back("Its pages held other blocks first, so the line is not known");
    finding.advice = advice::kUnplacedHeap;
    return {};
  }

  // The graph hangs from the last node that a step makes, or from one that backward never reaches.
  void AddGraph(double rate) {
    Finding finding = Make("graph_growth", "Autograd nodes pile up", rate,
                           fmt::format("The live nodes went from {} to {}",
                                       FormatCount(samples_.front().breakdown.nodes),
                                       FormatCount(samples_.back().breakdown.nodes)),
                           advice::kGraph);
    const bool runs_backward =
        std::any_of(history_.node_sites.begin(), history_.node_sites.end(),
                    [](const auto& entry) { return entry.second.evaluated > 0; });
    const auto merit = [&](const std::pair<const ContextId, NodeSite>& entry) {
      const NodeSite& site = entry.second;
      const bool is_root =
          site.made_last > 1 || (runs_backward && site.made > 1 && site.evaluated == 0);
      return std::tuple(is_root, site.evaluated == 0,
                        definitions_.Get(entry.first).module == NameId::kNone, site.made_last);
    };
    const auto root = std::max_element(history_.node_sites.begin(), history_.node_sites.end(),
                                       [&](auto& a, auto& b) { return merit(a) < merit(b); });
    if (root != history_.node_sites.end()) {
      finding.location = UserLocation(definitions_, root->first);
      finding.evidence.push_back("Each step's graph ends in the tensor that is made at " +
                                 finding.location);
    }
    Add(std::move(finding),
        LinesOf(Part::kHeap, StackShare::kCopiedOnWrite | StackShare::kHeldAnotherBlock));
  }

  void AddTimeLeft() {
    double rate = 0;
    for (const Finding& finding : findings_)
      rate += finding.has_stopped ? 0 : finding.bytes_per_second;
    if (rate <= 0 || samples_.empty() || samples_.back().limit.bytes == 0) return;
    const MemoryLimit& limit = samples_.back().limit;
    const auto room = static_cast<double>(limit.bytes - std::min(limit.bytes, limit.used_bytes));
    findings_.front().evidence.push_back(fmt::format(
        "At this process's rate, the limit of {} on {} is {} away", FormatBytes(limit.bytes),
        limit.cgroup, FormatLongTime(static_cast<Nanos>(std::min(room / rate, 1e9) * kSecond))));
  }

  const ProcessHistory& history_;
  const std::vector<HostMemory>& samples_;
  const Definitions& definitions_;
  TensorEvidence tensors_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> FindHostGrowth(const ProcessHistory& history, const Definitions& definitions,
                                    TensorEvidence tensors) {
  return Diagnostician(history, definitions, std::move(tensors)).Diagnose();
}

}  // namespace torchtrace
