// Takes the CUPTI shim's records out of the target.
#include "bpf/cookie.h"

// torchtrace_shim_batch(batch, bytes)
UPROBE
int OnShimBatch(struct pt_regs* regs) {
  const struct EventHeader header = MakeHeader(kEventShimBatch, ProcessOfProbe(regs));
  struct ShimBatchEvent* event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
  if (!event) {
    __sync_fetch_and_add(&lost_events, 1);
    return 0;
  }
  const __u64 size = AT_MOST(ARGUMENT_2(regs), kMaxShimBatchBytes);
  event->header = header;
  event->size = bpf_probe_read_user(event->bytes, size, (void*)ARGUMENT_1(regs)) == 0 ? size : 0;
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return 0;
}
