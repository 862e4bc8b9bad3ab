// Tells a uprobe's program which process and site it has fired for.
#pragma once

#include "bpf/common.h"

// Userspace sets it where it attaches through tracefs, not uprobe_multi.
const volatile __u32 uses_tracefs = 0;

// Userspace sizes these two if it does.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, struct SiteKey);
  __type(value, __u32);
} site_payloads SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} probed_processes SEC(".maps");

// The instruction pointer, as an offset in its file. The kernel notes it for tracefs's own
// `@+OFFSET` arguments. Unlike the register it needs no load address, which a library that is
// probed before it is loaded has not got, and it is the function's own under a uretprobe.
static __always_inline __u64 FileOffsetOfHit(struct task_struct* task) {
  const struct uprobe_dispatch_data* hit = (void*)BPF_CORE_READ(task, utask, vaddr);
  return BPF_CORE_READ(hit, tu, offset);
}

// Userspace's id for the process in the high half, and the site's payload in the low half. Under
// tracefs, the kernel's cookie names only an event, which many sites and processes share. A child
// of vfork hits its parent's probes there, and gets 0, which is no process.
static __always_inline __u64 CookieOf(struct pt_regs* regs) {
  const __u64 cookie = bpf_get_attach_cookie(regs);
  if (!uses_tracefs) return cookie;
  struct task_struct* task = CurrentTask();
  const __u32 pid = tracer_pid_namespace == 0 ? bpf_get_current_pid_tgid() >> 32 : VisiblePid(task);
  const __u32* process = bpf_map_lookup_elem(&probed_processes, &pid);
  if (!process) return 0;
  const struct SiteKey site = {cookie, FileOffsetOfHit(task)};
  const __u32* payload = bpf_map_lookup_elem(&site_payloads, &site);
  return payload ? (__u64)*process << 32 | *payload : 0;
}

static __always_inline __u32 ProcessOfProbe(struct pt_regs* regs) { return CookieOf(regs) >> 32; }

static __always_inline int EmitAddress(struct pt_regs* regs, __u32 kind, __u64 address,
                                       __u64 bytes) {
  const __u32 process = ProcessOfProbe(regs);
  if (!IsInWindow(process)) return 0;
  struct MemoryEvent event = {MakeHeader(kind, process), address, bytes};
  Emit(&event, sizeof(event));
  return 0;
}
