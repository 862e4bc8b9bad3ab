#include "cupti_shim/markers.h"

// The kernel emulates a probed one-byte nop, where most instructions cost a second trap to step
// over. Each marker has 16 bytes to itself, so that a test can redirect it.
#define TORCHTRACE_MARKER(name)          \
  asm(".pushsection .text\n"             \
      ".p2align 4\n"                     \
      ".globl " name                     \
      "\n"                               \
      ".type " name ", @function\n" name \
      ":\n"                              \
      ".cfi_startproc\n"                 \
      "nop\n"                            \
      "ret\n"                            \
      ".cfi_endproc\n"                   \
      ".size " name                      \
      ", 2\n"                            \
      ".p2align 4\n"                     \
      ".popsection")

TORCHTRACE_MARKER("torchtrace_shim_call_begins");
TORCHTRACE_MARKER("torchtrace_shim_call_ends");
TORCHTRACE_MARKER("torchtrace_shim_batch");
TORCHTRACE_MARKER("torchtrace_shim_collect");
TORCHTRACE_MARKER("torchtrace_shim_finalize");
