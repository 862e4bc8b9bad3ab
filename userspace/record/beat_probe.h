// The probe that counts one process's steps, in windows and between them.
#pragma once

#include <optional>
#include <span>
#include "record/attacher.h"
#include "record/op_picker.h"
#include "record/probe_context.h"

namespace torchtrace {

class BeatProbe {
 public:
  BeatProbe(ProbeContext& context, ProcessId id) : context_(context), id_(id) {}
  BeatProbe(const BeatProbe&) = delete;
  BeatProbe& operator=(const BeatProbe&) = delete;
  ~BeatProbe() { context_.closer.Close(std::move(links_)); }

  // Puts it in, moves it to a better site, or takes it out while it is too dear.
  absl::Status Tend(std::span<const OpPicker> files, const Attacher& attacher, bool in_window);

 private:
  struct Totals {
    Nanos time = 0;
    Nanos cost = 0;
    Nanos queued = 0;
  };

  bool IsTooDear(bool in_window);

  ProbeContext& context_;
  ProcessId id_;
  Links links_;
  std::optional<BeatSite> site_;
  Totals at_window_;  // At the end of the last.
};

}  // namespace torchtrace
