// Makes known allocations with every kind of call, on several threads, for each line on standard
// input. Built with -fno-builtin, so that none is optimized away. With an argument, it first takes
// on a seccomp filter that kills it for any system call newer than Docker's list.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

constexpr int kThreads = 3;
constexpr int kRounds = 300;
constexpr size_t kTooMuch = size_t{1} << 60;

std::atomic<long> allocations, frees, allocated_bytes, live_bytes;
pthread_barrier_t barrier;
void* handed_over[kThreads];

void* Got(void* block, size_t bytes) {
  if (block == nullptr) std::abort();
  ++allocations;
  allocated_bytes += static_cast<long>(bytes);
  live_bytes += static_cast<long>(bytes);
  return block;
}

void* Gone(void* block, size_t bytes) {
  ++frees;
  live_bytes -= static_cast<long>(bytes);
  return block;
}

struct alignas(128) Aligned {
  char bytes[256];
};

extern "C" __attribute__((noinline)) void KeepLargeBlock() { Got(std::malloc(3 << 20), 3 << 20); }

void Round(size_t size) {
  void* block = Got(std::realloc(nullptr, size), size);
  block = Got(std::realloc(Gone(block, size), 40 * size), 40 * size);
  if (std::realloc(block, kTooMuch) != nullptr || std::malloc(kTooMuch) != nullptr) std::abort();
  block = Got(std::realloc(Gone(block, 40 * size), size / 2), size / 2);
  std::free(Gone(block, size / 2));
  std::free(Gone(Got(std::calloc(size, 3), 3 * size), 3 * size));
  std::free(Gone(Got(std::aligned_alloc(256, 512), 512), 512));
  std::free(Gone(Got(memalign(4096, size), size), size));
  if (posix_memalign(&block, 64, size) != 0) std::abort();
  std::free(Gone(Got(block, size), size));
  delete[] static_cast<char*>(Gone(Got(new char[size], size), size));
  delete static_cast<long*>(Gone(Got(new (std::nothrow) long, sizeof(long)), sizeof(long)));
  delete static_cast<Aligned*>(Gone(Got(new Aligned, sizeof(Aligned)), sizeof(Aligned)));
  std::free(nullptr);
  Got(std::malloc(size), size);
}

void* Work(void* place) {
  const auto number = static_cast<void**>(place) - handed_over;
  std::free(std::malloc(1));  // The thread's own start is no part of the count.
  for (pthread_barrier_wait(&barrier);; pthread_barrier_wait(&barrier)) {
    pthread_barrier_wait(&barrier);
    handed_over[number] = Got(std::malloc(777), 777);
    for (size_t round = 0; round < kRounds; ++round) Round(16 + round * round % 5000);
    KeepLargeBlock();
  }
}

void Confine() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 335, 0, 2),
                         BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 424, 1, 0),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program = {sizeof rules / sizeof rules[0], rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    std::abort();
}

}  // namespace

int main(int argc, char** /*argv*/) {
  if (argc > 1) Confine();
  pthread_barrier_init(&barrier, nullptr, kThreads + 1);
  for (void*& place : handed_over) {
    pthread_t thread;
    pthread_create(&thread, nullptr, Work, &place);
  }
  pthread_barrier_wait(&barrier);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("ready");
  for (char line[256]; read(STDIN_FILENO, line, sizeof line) > 0;) {
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (void* block : handed_over) std::free(Gone(block, 777));
    std::printf(R"({"allocations": %ld, "frees": %ld, "allocated_bytes": %ld, "live_bytes": %ld})"
                "\n",
                allocations.load(), frees.load(), allocated_bytes.load(), live_bytes.load());
  }
  std::_Exit(0);
}
