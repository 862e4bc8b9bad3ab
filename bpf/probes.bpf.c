// All subjects are compiled together, so that they share the reader of Python stacks.
#include "bpf/beat.bpf.c"
#include "bpf/heap.bpf.c"
#include "bpf/ops.bpf.c"
#include "bpf/pages.bpf.c"
#include "bpf/processes.bpf.c"
#include "bpf/sampler.bpf.c"
#include "bpf/shim.bpf.c"
#include "bpf/tensors.bpf.c"
