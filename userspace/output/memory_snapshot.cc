#include "output/memory_snapshot.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "analysis/category.h"
#include "analysis/tensor_replay.h"
#include "output/pickle_writer.h"

namespace torchtrace {
namespace {

struct Trace {
  uint32_t pid = 0;
  Tick last = 0;
  std::deque<TensorLife> lives;  // In order of death.
};

class Collector final : public TensorObserver {
 public:
  void OnMoment(const ProcessStart& process, const Moment& moment) override {
    traces.try_emplace({process.process, moment.device}, Trace{process.pid}).first->second.last =
        moment.tick;
  }

  void OnLife(const ProcessStart& process, const TensorLife& life) override {
    const auto found = traces.find({process.process, life.device});
    if (found == traces.end() || life.born > found->second.last) return;
    Trace& trace = found->second;
    trace.lives.push_back(life);
    // Those that outlive the last moment so far may turn out to be the last ones alive.
    while (trace.lives.size() > kMaxSnapshotLives && trace.lives.front().died <= trace.last) {
      trace.lives.pop_front();
      is_cut = true;
    }
  }

  std::map<MemoryKey, Trace> traces;
  bool is_cut = false;
};

class SnapshotWriter {
 public:
  SnapshotWriter(PickleWriter& pickle, OpenOps& ops, const CaptureInfo& info)
      : pickle_(pickle), ops_(ops), info_(info) {}

  // The CPU has no segments and a GPU's are not recorded, so each storage is given one of its own.
  void WriteSegment(uint64_t device, const TensorLife& life) {
    pickle_.Dict([&] {
      pickle_.Member("device", device);
      pickle_.Member("address", life.address);
      for (const char* key : {"total_size", "allocated_size", "active_size", "requested_size"})
        pickle_.Member(key, life.bytes);
      pickle_.Member("stream", uint64_t{0});
      pickle_.Member("segment_type", life.bytes > (1 << 20) ? "large" : "small");
      pickle_.Value("segment_pool_id");
      pickle_.Tuple([&] {
        pickle_.Value(uint64_t{0});
        pickle_.Value(uint64_t{0});
      });
      WriteFrames(life);
      pickle_.Value("blocks");
      pickle_.List([&] {
        pickle_.Dict([&] {
          pickle_.Member("address", life.address);
          for (const char* key : {"size", "requested_size"}) pickle_.Member(key, life.bytes);
          pickle_.Member("state", "active_allocated");
          pickle_.Member("category", NameOf(life.category));
          WriteFrames(life);
        });
      });
    });
  }

  void WriteTrace(const Trace& trace) {
    std::vector<std::tuple<Tick, bool, const TensorLife*>> events;  // A death before a birth.
    for (const TensorLife& life : trace.lives) {
      events.emplace_back(life.born, true, &life);
      if (life.died <= trace.last) events.emplace_back(life.died, false, &life);
    }
    std::stable_sort(events.begin(), events.end(), [](const auto& a, const auto& b) {
      return std::tie(std::get<0>(a), std::get<1>(a)) < std::tie(std::get<0>(b), std::get<1>(b));
    });
    pickle_.List([&] {
      for (const auto& [tick, is_birth, life] : events) {
        // The viewer needs one event of the category "unknown", which a segment's is.
        if (is_birth) {
          WriteEvent("segment_alloc", *life, life->born_at, Category::kUnknown);
          WriteEvent("alloc", *life, life->born_at, life->category);
          continue;
        }
        WriteEvent("free_requested", *life, life->died_at, life->category);
        WriteEvent("free_completed", *life, life->died_at, life->category);
        WriteEvent("segment_free", *life, life->died_at, Category::kUnknown);
      }
    });
  }

 private:
  void WriteEvent(std::string_view action, const TensorLife& life, Nanos time, Category category) {
    pickle_.Dict([&] {
      pickle_.Member("action", action);
      pickle_.Member("addr", life.address);
      pickle_.Member("size", life.bytes);
      pickle_.Member("stream", uint64_t{0});
      pickle_.Member("time_us", static_cast<uint64_t>(info_.wall_clock / kMicrosecond +
                                                      (time - info_.time) / kMicrosecond));
      pickle_.Member("category", NameOf(category));
      WriteFrames(life);
    });
  }

  void WriteFrame(std::string_view file, uint64_t line, std::string_view name) {
    pickle_.Dict([&] {
      pickle_.Member("filename", file);
      pickle_.Member("line", line);
      pickle_.Member("name", name);
    });
  }

  // Innermost first.
  void WriteFrames(const TensorLife& life) {
    pickle_.Value("frames");
    if (!life.birthplace) {
      const bool is_named = life.facts && !life.facts->name.empty();
      return pickle_.List([&] {
        WriteFrame("(not seen being made)", 0, is_named ? life.facts->name : "(no name)");
      });
    }
    const Place& place = *life.birthplace;
    const uint64_t key =
        static_cast<uint64_t>(place.context) << 32 | static_cast<uint64_t>(place.chain);
    pickle_.Shared(key, [&] {
      pickle_.List([&] {
        const std::vector<OpChains::Link> links = ops_.chains().LinksOf(place.chain);
        for (auto link = links.rbegin(); link != links.rend(); ++link)
          WriteFrame("(op)", 0, ops_.definitions().TextOf(link->name));
        for (const SourceLine& line : DescribeStack(ops_.definitions(), place.context))
          WriteFrame(line.path, line.line, line.function);
      });
    });
  }

  PickleWriter& pickle_;
  OpenOps& ops_;
  const CaptureInfo& info_;
};

}  // namespace

absl::StatusOr<SnapshotExport> WriteMemorySnapshot(const Survey& survey, CaptureSource source,
                                                   ByteStream& out) {
  Collector collector;
  TensorReplay replay(collector, survey.scope);
  TT_RETURN_IF_ERROR(source(replay));
  std::erase_if(collector.traces, [](const auto& entry) { return entry.second.lives.empty(); });
  SnapshotExport result{.is_cut = collector.is_cut};
  for (const auto& [key, trace] : collector.traces)
    result.devices.push_back(fmt::format("{} of PID {}", NameOf(key.second), trace.pid));
  if (result.devices.empty()) return result;
  PickleWriter::Write(out, [&](PickleWriter& pickle) {
    SnapshotWriter writer(pickle, replay.ops(), survey.coverage.info);
    pickle.Dict([&] {
      pickle.Value("segments");
      pickle.List([&] {
        uint64_t device = 0;
        for (const auto& [id, trace] : collector.traces) {
          for (const TensorLife& life : trace.lives) {
            if (life.died > trace.last) writer.WriteSegment(device, life);
          }
          ++device;
        }
      });
      pickle.Value("device_traces");
      pickle.List([&] {
        for (const auto& [id, trace] : collector.traces) writer.WriteTrace(trace);
      });
    });
  });
  return result;
}

}  // namespace torchtrace
