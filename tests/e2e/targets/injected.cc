// A library to inject. It disturbs all that a function may, and says when it has started.
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cfenv>

// injection_host.cc has this.
extern "C" [[gnu::weak]] void MarkInjectedCode(bool is_inside);

#ifdef UNRESOLVED
extern "C" int NoSuchFunction();
int unresolved = NoSuchFunction();
#endif

namespace {

[[gnu::constructor]] void Disturb() {
  if (MarkInjectedCode != nullptr) MarkInjectedCode(true);
  asm volatile("vzeroall");
  fesetround(FE_DOWNWARD);
  for (volatile int spins = 0; spins < 50'000;) spins = spins + 1;  // Time for signals to come.
  errno = EXDEV;
  if (MarkInjectedCode != nullptr) MarkInjectedCode(false);
}

}  // namespace

extern "C" int start() {
  pthread_t thread;
  const auto nothing = [](void*) -> void* { return nullptr; };
  if (pthread_create(&thread, nullptr, nothing, nullptr) != 0) return 0;
  pthread_detach(thread);
  return write(STDOUT_FILENO, "started\n", 8) == 8;
}

extern "C" int start_slowly() {
  usleep(1'300'000);
  return start();
}

extern "C" int refuse() { return 0; }
