// A library whose loading never ends.
#include <unistd.h>

[[gnu::constructor]] static void Stay() {
  while (true) pause();
}
