// injection_host WORKER...
//
// Runs each worker on a thread, the last on the main one. They check their own results, and abort
// on a wrong one. After SIGTERM it prints "ok" once all have finished.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) \
  ((condition) ? void() : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

std::atomic<bool> stopping;
std::atomic<long> signals_sent, signals_handled;
thread_local volatile bool in_injected_code;

void Spin(int rounds) {
  for (volatile int left = rounds; left > 0;) left = left - 1;
}

void Mask(int how, int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(how, &set, nullptr);
}

// Counts in every vector register and in the general ones that a call may change, with a value in
// the red zone and the carry flag set throughout.
[[gnu::noinline]] bool RegistersHold(long rounds) {
  static thread_local long sums[15][4];  // The red zone is not the compiler's to use here.
  long wrong = 0;
  long left = rounds;
  asm volatile(R"(
    vpcmpeqq %%ymm15, %%ymm15, %%ymm15
    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14
      vpxor %%ymm\n, %%ymm\n, %%ymm\n
    .endr
    .irp r,rax,rdx,rsi,rdi,r8,r9,r10,r11
      mov %%rcx, %%\r
    .endr
    mov %%rcx, -128(%%rsp)
    stc
  1:
    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14
      vpsubq %%ymm15, %%ymm\n, %%ymm\n
    .endr
    dec %%rcx
    jnz 1b
    setnc %b[wrong]
    .irp r,rax,rdx,rsi,rdi,r8,r9,r10,r11
      xor -128(%%rsp), %%\r
      or %%\r, %[wrong]
    .endr
    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14
      vmovdqu %%ymm\n, 32*\n(%[sums])
    .endr
    vzeroupper
  )"
               : [wrong] "+r"(wrong), "+c"(left)
               : [sums] "r"(sums)
               : "rax", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc", "memory");
  for (const auto& lanes : sums) {
    for (const long sum : lanes) wrong |= sum ^ rounds;
  }
  return wrong == 0;
}

void Compute() {
  static thread_local char alternate[32 << 10];
  const stack_t wanted{alternate, 0, sizeof alternate};
  CHECK(sigaltstack(&wanted, nullptr) == 0);
  Mask(SIG_UNBLOCK, SIGRTMIN);
  fesetround(FE_UPWARD);
  sigset_t before{}, after{};
  pthread_sigmask(SIG_BLOCK, nullptr, &before);
  errno = EDOM;
  CHECK(RegistersHold(200'000));
  CHECK(errno == EDOM && fegetround() == FE_UPWARD);
  stack_t actual;
  CHECK(sigaltstack(nullptr, &actual) == 0 && actual.ss_sp == alternate);
  pthread_sigmask(SIG_BLOCK, nullptr, &after);
  CHECK(memcmp(&before, &after, sizeof before) == 0);
}

void Allocate() {
  void* volatile blocks[64];
  for (size_t i = 0; i < 64; ++i) CHECK((blocks[i] = malloc(1100 + i * 10)) != nullptr);
  for (void* block : blocks) free(block);
  Spin(2000);
}

void Load() {
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  CHECK(library != nullptr && dlclose(library) == 0);
  CHECK(dlopen("/no/such/library", RTLD_NOW) == nullptr);
  Spin(500'000);
  const char* error = dlerror();
  CHECK(error != nullptr && strstr(error, "/no/such/library") != nullptr);
}

void Print() {
  FILE* file = fopen("/dev/null", "w");
  for (int i = 0; i < 100; ++i) CHECK(fprintf(file, "%8.3f", i / 3.0) == 8);
  CHECK(fclose(file) == 0 && usleep(200) == 0);
}

void Fork() {
  const pid_t child = fork();
  if (child == 0) _exit(7);
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7 && usleep(2000) == 0);
}

// Only threads that compute take them.
void Signal() {
  if (signals_sent - signals_handled < 100 && sigqueue(getpid(), SIGRTMIN, {}) == 0) ++signals_sent;
  CHECK(usleep(200) == 0);
}

void Sleep() {
  const Clock::time_point start = Clock::now();
  timespec time{0, 3'000'000};
  errno = EDOM;
  CHECK(nanosleep(&time, nullptr) == 0 && poll(nullptr, 0, 3) == 0);
  sigset_t during, after;
  sigfillset(&during);
  CHECK(ppoll(nullptr, 0, &time, &during) == 0 && errno == EDOM);
  pthread_sigmask(SIG_BLOCK, nullptr, &after);
  CHECK(!sigismember(&after, SIGUSR1) && Clock::now() - start >= milliseconds(9));
}

void Read() {
  int ends[2];
  sem_t written;
  CHECK(pipe(ends) == 0 && sem_init(&written, 0, 0) == 0);
  std::thread writer([&] {
    CHECK(usleep(3000) == 0 && write(ends[1], "x", 1) == 1);
    CHECK(usleep(3000) == 0 && sem_post(&written) == 0);
  });
  char byte = 0;
  errno = EDOM;
  CHECK(read(ends[0], &byte, 1) == 1 && byte == 'x' && errno == EDOM && sem_wait(&written) == 0);
  writer.join();
  CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
}

void Epoll(int timeout) {
  static const int set = epoll_create1(0);
  epoll_event event;
  CHECK(epoll_wait(set, &event, 1, timeout) == 0);
}

// Prints how many milliseconds a timeout of 3000 took.
void TimeOnePoll() {
  const Clock::time_point start = Clock::now();
  CHECK(poll(nullptr, 0, 3000) == 0);
  printf("%ld\n", (Clock::now() - start) / milliseconds(1));
  stopping = true;
}

// Waits for a signal whose handler does not ask for restarts.
void AwaitInterruption() {
  char byte;
  CHECK(read(STDIN_FILENO, &byte, 1) == -1 && errno == EINTR);
  stopping = true;
}

void Stay() {
  while (true) pause();
}

void StayInHandler() {
  signal(SIGUSR2, [](int) { Stay(); });
  raise(SIGUSR2);
}

void StayInCallback() {
  static pthread_once_t once;
  pthread_once(&once, Stay);
}

void StayInStdio() { CHECK(getchar() == EOF); }

// malloc_stats writes to stderr, which is a full pipe, with malloc's lock held.
void StayInMalloc() {
  int ends[2];
  CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
  const std::string filling(fcntl(ends[1], F_GETPIPE_SZ), ' ');
  CHECK(write(ends[1], filling.data(), filling.size()) > 0);
  malloc_stats();
}

// The program's own stack, in the middle of a block that it also uses for other things.
void StayOnSmallStack() {
  constexpr size_t kStack = 32 << 10;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(
      &attributes, static_cast<char*>(aligned_alloc(4096, 32 * kStack)) + 16 * kStack, 2 * kStack);
  pthread_t thread;
  CHECK(pthread_create(
            &thread, &attributes,
            [](void*) -> void* {
              Stay();
              return nullptr;
            },
            nullptr) == 0);
  Epoll(-1);
}

// FILTER is "ACTION NUMBER": that system call gets that action.
void InstallFilter(const char* filter) {
  unsigned action = 0, number = 0;
  CHECK(sscanf(filter, "%u %u", &action, &number) == 2);
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{4, steps};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

const std::map<std::string, void (*)()> kWorkers = {
    {"compute", Compute},
    {"allocate", Allocate},
    {"load", Load},
    {"print", Print},
    {"fork", Fork},
    {"signal", Signal},
    {"sleep", Sleep},
    {"read", Read},
    {"time", TimeOnePoll},
    {"interruptible", AwaitInterruption},
    {"brief_epoll", [] { Epoll(1), Spin(3'000'000); }},
    {"epoll", [] { Epoll(-1); }},
    {"handler", StayInHandler},
    {"callback", StayInCallback},
    {"stdio", StayInStdio},
    {"malloc", StayInMalloc},
    {"constructor", [] { CHECK(dlopen(getenv("STUCK_LIBRARY"), RTLD_NOW) != nullptr); }},
    {"small_stack", StayOnSmallStack},
};

// With REST it works a third of the time, so that many workers leave the injector a processor.
void Work(const char* name) {
  void (*const worker)() = kWorkers.at(name);
  const bool rests = getenv("REST") != nullptr;
  for (Clock::time_point rested = Clock::now(); !stopping; worker()) {
    if (!rests || Clock::now() - rested < std::chrono::microseconds(500)) continue;
    usleep(1000);
    rested = Clock::now();
  }
}

void Handle(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

}  // namespace

extern "C" void MarkInjectedCode(bool is_inside) { in_injected_code = is_inside; }

int main(int count, char** names) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  if (const char* filter = getenv("FILTER")) InstallFilter(filter);
  Handle(SIGUSR1, [](int) { CHECK(!in_injected_code); });
  Handle(SIGRTMIN, [](int) {
    CHECK(!in_injected_code);
    ++signals_handled;
  });
  Mask(SIG_BLOCK, SIGRTMIN);
  // A thread that sigwait blocks is never borrowed, and no worker gets EINTR.
  Mask(SIG_BLOCK, SIGTERM);
  std::thread([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    sigemptyset(&all);
    sigaddset(&all, SIGTERM);
    int signal = 0;
    stopping = sigwait(&all, &signal) == 0;
  }).detach();

  std::vector<std::thread> threads;
  for (int i = 1; i < count - 1; ++i) threads.emplace_back(Work, names[i]);
  puts("ready");
  Work(names[count - 1]);
  for (std::thread& thread : threads) thread.join();
  Mask(SIG_UNBLOCK, SIGRTMIN);
  CHECK(signals_handled == signals_sent);
  puts("ok");
}
