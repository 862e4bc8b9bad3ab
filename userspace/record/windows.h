// One process's windows of exact tracing: puts their probes in when the budget allows.
// With no budget there is one window, which never closes.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>
#include "record/array_probes.h"
#include "record/attacher.h"
#include "record/beat_probe.h"
#include "record/op_picker.h"
#include "record/probe_context.h"
#include "record/site_thinning.h"
#include "record/window_aim.h"

namespace torchtrace {

class Windows {
 public:
  Windows(ProbeContext& context, ProcessId id) : context_(context), id_(id) {}
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;
  ~Windows();

  // Call it before anything else, once the translator knows the process.
  void Start(const Process& process);
  // Probes the files at once if a window is open, or if the first can open now.
  absl::Status Add(const std::vector<LoadedFile>& files, const Process& process, bool is_paused);
  // Call it every few milliseconds.
  absl::Status Tend(const Process& process);
  // Brings the records up to date with the window, and with what tracing has cost.
  void Settle(Nanos time);

  // Whether it is idle, and about to get the rest of its probes.
  bool is_filling() const;
  // Those that ran in the only window before they had their probes.
  std::set<NameId> late_ops() const {
    return opened_ == 1 && is_open_ ? late_ops_ : std::set<NameId>();
  }
  // What share of a processor it has used of late.
  double load() const { return load_.value_or(0); }
  // Whether it maps memory so often that a reading of its memory, which takes the same lock, slows
  // it.
  bool maps_often() const { return maps_often_; }

 private:
  absl::Status Open(const Attacher& attacher, bool is_paused);
  absl::Status AttachFiles(size_t first, const Attacher& attacher, bool every_op,
                           LinkGroups& links);
  absl::Status AddNewOps(const Attacher& attacher);
  absl::Status FillIn(const Attacher& attacher, Nanos now);
  std::span<const OpPicker> LackingGpuCalls(bool even_with_no_driver) const;
  void NoteClosing();
  void MeasureLoad(pid_t pid, Nanos now);
  Nanos CostOfFiles(size_t first);
  bool is_idle() const;
  Rhythm rhythm() const { return context_.translator.Of(id_).step_costs().rhythm(); }

  ProbeContext& context_;
  ProcessId id_;
  std::optional<ProcessMemory> memory_;
  std::vector<OpPicker> files_;
  size_t files_with_gpu_calls_ = 0;  // In this window.
  bool is_open_ = false;             // As far as the records tell.
  bool has_failed_ = false;
  uint64_t opened_ = 0;
  Nanos opened_at_ = 0;
  Nanos next_look_ = 0;
  std::set<NameId> late_ops_;
  ArrayProbes arrays_{context_, id_};
  BeatProbe beat_{context_, id_};
  WindowAim aim_;
  SiteThinning thinning_;
  std::optional<double> load_;
  Nanos load_measured_at_ = 0;
  Nanos cpu_time_ = 0;
  uint64_t mapping_calls_ = 0;
  bool maps_often_ = false;
};

}  // namespace torchtrace
