#include "record/multi_route.h"

#include <fmt/format.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string>
#include <vector>

namespace torchtrace {
namespace {

constexpr uint32_t kAtReturn = 1;

// uprobe_multi's part of bpf_attr.
struct MultiLinkAttributes {
  uint32_t program_fd;
  uint32_t target_fd;
  uint32_t attach_type;
  uint32_t link_flags;
  const char* path;
  const uint64_t* offsets;
  const uint64_t* reference_counter_offsets;
  const uint64_t* cookies;
  uint32_t count;
  uint32_t flags;
  pid_t pid;
  uint32_t padding;
};
static_assert(sizeof(MultiLinkAttributes) == 64);

UniqueFd CreateMultiLink(MultiLinkAttributes attributes) {
  attributes.attach_type = kUprobeMulti;
  return UniqueFd(
      static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes)));
}

UniqueFd LoadEmptyProgram() {
  const std::array<bpf_insn, 2> return_zero = {
      {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  bpf_attr program;
  std::memset(&program, 0, sizeof program);
  program.prog_type = BPF_PROG_TYPE_KPROBE;
  program.expected_attach_type = kUprobeMulti;
  program.insns = reinterpret_cast<uint64_t>(return_zero.data());
  program.insn_cnt = return_zero.size();
  program.license = reinterpret_cast<uint64_t>("GPL");
  return UniqueFd(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof program)));
}

}  // namespace

bool MultiRoute::IsUsable() {
  const UniqueFd program = LoadEmptyProgram();
  if (!program.valid()) return false;
  // A folder takes no probes, so nothing is attached, and the error tells how far the kernel got.
  const auto error_for = [&](pid_t pid) {
    const uint64_t offset = 0;
    const UniqueFd link = CreateMultiLink({.program_fd = static_cast<uint32_t>(program.get()),
                                           .path = "/",
                                           .offsets = &offset,
                                           .count = 1,
                                           .pid = pid});
    return link.valid() ? 0 : errno;
  };
  // The check for a negative PID came with the fix that made it filter by process, not by thread.
  return error_for(getpid()) == EBADF && error_for(-1) == EINVAL;
}

absl::StatusOr<Link> MultiRoute::Attach(const UprobeRequest& request) {
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  for (const Site& site : request.sites) {
    offsets.push_back(site.file_offset);
    cookies.push_back(static_cast<uint64_t>(request.process) << 32 | site.payload);
  }
  const std::string path = fmt::format("/proc/self/fd/{}", request.file_fd);
  UniqueFd link = CreateMultiLink({.program_fd = static_cast<uint32_t>(request.program_fd),
                                   .path = path.c_str(),
                                   .offsets = offsets.data(),
                                   .cookies = cookies.data(),
                                   .count = static_cast<uint32_t>(offsets.size()),
                                   .flags = request.at_return ? kAtReturn : 0,
                                   .pid = request.pid});
  if (!link.valid()) return SystemError(errno, "the kernel refused the uprobes");
  return Link(std::move(link));
}

}  // namespace torchtrace
