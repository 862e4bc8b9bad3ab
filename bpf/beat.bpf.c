// One probe that fires at the same place in each step. It stays in between windows, to count the
// steps there, and it closes a window on a step's edge.
#include "bpf/cookie.h"
#include "bpf/sample.h"

// record_function_enter_new(result, name)
static __always_inline int EntersLabel(struct pt_regs* regs, const struct Meter* meter) {
  __u64 name[kBeatLabelWords] = {};
  bpf_probe_read_user_str(name, sizeof(name), (void*)ReadWord(ARGUMENT_2(regs)));
  __u64 difference = 0;
  for (int i = 0; i < kBeatLabelWords; ++i) difference |= name[i] ^ meter->beat_label[i];
  return difference == 0;
}

UPROBE
int OnBeat(struct pt_regs* regs) {
  const __u32 process = ProcessOfProbe(regs);
  struct Meter* meter = MeterOf(process);
  // In a window the site has another probe, which has counted the trap. Between them it is alone,
  // and finds the caches cold.
  if (meter->closed_at != 0) meter->beat_cost += 4 * trap_cost;
  if (meter->beat_label[0] != 0 && !EntersLabel(regs, meter)) return 0;
  if (++meter->beat_hits < meter->hits_per_beat) return 0;
  meter->beat_hits = 0;
  ++meter->beats;
  const struct ThreadClock* clock = ClockOf(bpf_get_current_task_btf());
  struct BeatEvent event = {{MakeHeader(kEventBeat, process), meter->closed_at},
                            meter->cost + meter->beat_cost,
                            clock ? clock->all_queued : 0};
  Emit(&event, sizeof(event));
  if (meter->closes_at_beat && meter->closed_at == 0) meter->closed_at = event.start.header.time;
  return 0;
}
