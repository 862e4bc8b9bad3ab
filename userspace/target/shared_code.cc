#include "target/shared_code.h"

#include <gelf.h>

#include <utility>

namespace torchtrace {

SharedCode::SharedCode(ElfFile file, int fd)
    : symbols_(std::move(file)), elf_(elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, nullptr)) {
  size_t count = 0;
  if (elf_cntl(elf_, ELF_C_FDREAD) != 0 || elf_getphdrnum(elf_, &count) != 0) return;
  bool is_first = true;
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf_, static_cast<int>(i), &segment) == nullptr) break;
    if (segment.p_type != PT_LOAD) continue;
    if (std::exchange(is_first, false)) extent_.start = segment.p_vaddr & -segment.p_align;
    extent_.end = segment.p_vaddr + segment.p_memsz;
  }
}

SharedCode::~SharedCode() { elf_end(elf_); }

Elf* SharedCode::NewReference() const { return elf_begin(-1, ELF_C_READ_MMAP_PRIVATE, elf_); }

}  // namespace torchtrace
