// A program with libtorch's symbols linked in statically and not exported, and with no memory
// reporter. For each number on standard input it calls fill that many times.
#include <cstdio>
#include <cstdlib>

#define OPAQUE __attribute__((noipa))

__attribute__((used)) const char* const kSchemas[] = {"fill_.Scalar(Tensor(a!) self) -> Tensor(a!)",
                                                      "leap(Tensor self) -> Tensor"};

namespace c10 {
OPAQUE void* alloc_cpu(size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) std::abort();
  return block;
}
OPAQUE void free_cpu(void* block) { std::free(block); }
}  // namespace c10

OPAQUE int Kernel() {
  c10::free_cpu(c10::alloc_cpu(1000));
  return 1;
}

namespace at::_ops {
struct fill__Scalar {
  OPAQUE static int call() { return Kernel() + 1; }
};
// A tail call, so it has no exit to probe.
struct leap {
  OPAQUE static int call() { return Kernel(); }
};
}  // namespace at::_ops

int main(int argc, char** /*argv*/) {
  if (argc > 1) return at::_ops::fill__Scalar::call() + at::_ops::leap::call();
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("ready");
  for (long calls = 0; std::scanf(" [\"fill\", %ld]", &calls) == 1; std::puts("null")) {
    for (long i = 0; i < calls; ++i) at::_ops::fill__Scalar::call();
  }
}
