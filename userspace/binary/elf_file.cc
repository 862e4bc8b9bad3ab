#include "binary/elf_file.h"

#include <gelf.h>
#include <libelf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "binary/processor.h"

namespace torchtrace {
namespace {

void ForEachSection(Elf* elf, absl::FunctionRef<void(Elf_Scn*, const GElf_Shdr&)> visit) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr) visit(section, header);
  }
}

void ForEachRelocation(Elf* elf, absl::FunctionRef<void(const GElf_Rela&)> visit) {
  ForEachSection(elf, [&](Elf_Scn* section, const GElf_Shdr& header) {
    if (header.sh_type != SHT_RELA || (header.sh_flags & SHF_ALLOC) == 0) return;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(data, i, &relocation) != nullptr; ++i) visit(relocation);
  });
}

std::string_view StringAt(Elf* elf, size_t section_index, size_t offset) {
  const char* text = elf_strptr(elf, section_index, offset);
  return text != nullptr ? text : "";
}

}  // namespace

void ElfFile::Closer::operator()(Elf* elf) const { elf_end(elf); }
void ElfFile::Unmapper::operator()(char* start) const { munmap(start, size); }

absl::StatusOr<ElfFile> ElfFile::Open(int fd) {
  elf_version(EV_CURRENT);
  ElfFile file;
  const auto image_size = static_cast<size_t>(std::max<off_t>(lseek(fd, 0, SEEK_END), 1));
  void* image = mmap(nullptr, image_size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (image == MAP_FAILED) return SystemError(errno, "cannot map it");
  file.mapping_ = {static_cast<char*>(image), Unmapper{image_size}};
  file.image_ = {file.mapping_.get(), image_size};
  file.elf_.reset(elf_memory(file.mapping_.get(), image_size));
  Elf* elf = file.elf_.get();
  GElf_Ehdr header;
  if (elf == nullptr || gelf_getehdr(elf, &header) == nullptr) {
    return Problem(absl::StatusCode::kInvalidArgument, "not an ELF file");
  }
  if (header.e_machine != kElfMachine || gelf_getclass(elf) != ELFCLASS64) {
    return Problem(absl::StatusCode::kUnimplemented, "the code is not for x86-64",
                   "torchtrace traces 64-bit x86 programs only.");
  }
  size_t segment_count = 0;
  if (elf_getphdrnum(elf, &segment_count) != 0) {
    return Problem(absl::StatusCode::kInvalidArgument, "a damaged ELF file");
  }
  for (size_t i = 0; i < segment_count; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf, static_cast<int>(i), &segment) == nullptr) break;
    if (segment.p_type != PT_LOAD || segment.p_offset > image_size) continue;
    file.segments_.push_back({segment.p_vaddr, segment.p_offset,
                              std::min<uint64_t>(segment.p_filesz, image_size - segment.p_offset),
                              (segment.p_flags & PF_X) != 0});
  }
  return file;
}

void ElfFile::ForEachSymbol(SymbolTable table, absl::FunctionRef<void(const Symbol&)> visit) const {
  constexpr int kSymbolsPerRelease = 100'000;
  const GElf_Word type = table == SymbolTable::kDynamic ? SHT_DYNSYM : SHT_SYMTAB;
  ForEachSection(elf_.get(), [&](Elf_Scn* section, const GElf_Shdr& header) {
    if (header.sh_type != type) return;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      // The full table's names run to 80 MB, which would all count as the tracer's memory.
      if (i % kSymbolsPerRelease == kSymbolsPerRelease - 1) ReleasePages();
      visit({.name = StringAt(elf_.get(), header.sh_link, symbol.st_name),
             .address = symbol.st_value,
             .size = symbol.st_size,
             .is_function = GELF_ST_TYPE(symbol.st_info) == STT_FUNC,
             .is_defined = symbol.st_shndx != SHN_UNDEF});
    }
  });
}

bool ElfFile::HasDynamicRelocationFor(std::string_view symbol) const {
  std::optional<uint64_t> wanted_index;
  uint64_t index = 0;
  ForEachSymbol(SymbolTable::kDynamic, [&](const Symbol& candidate) {
    if (candidate.name == symbol) wanted_index = index;
    ++index;
  });
  bool found = false;
  ForEachRelocation(elf_.get(), [&](const GElf_Rela& relocation) {
    found |= GELF_R_SYM(relocation.r_info) == wanted_index;
  });
  return found;
}

void ElfFile::ReleasePages() const { madvise(mapping_.get(), image_.size(), MADV_DONTNEED); }

std::optional<Symbol> ElfFile::FunctionInSlot(uint64_t slot) const {
  std::optional<uint64_t> wanted_index;
  ForEachRelocation(elf_.get(), [&](const GElf_Rela& relocation) {
    if (relocation.r_offset == slot) wanted_index = GELF_R_SYM(relocation.r_info);
  });
  std::optional<Symbol> found;
  uint64_t index = 0;
  ForEachSymbol(SymbolTable::kDynamic, [&](const Symbol& symbol) {
    if (index++ == wanted_index && symbol.is_function && symbol.is_defined) found = symbol;
  });
  return found;
}

const LoadSegment* ElfFile::SegmentOf(uint64_t address) const {
  for (const LoadSegment& segment : segments_) {
    if (address >= segment.address && address - segment.address < segment.size) return &segment;
  }
  return nullptr;
}

std::string_view ElfFile::BytesAt(uint64_t address) const {
  const LoadSegment* segment = SegmentOf(address);
  if (segment == nullptr) return {};
  return image_.substr(segment->offset, segment->size).substr(address - segment->address);
}

std::optional<uint64_t> ElfFile::FileOffsetOf(uint64_t address) const {
  const LoadSegment* segment = SegmentOf(address);
  if (segment == nullptr) return std::nullopt;
  return segment->offset + (address - segment->address);
}

std::string_view ElfFile::SectionBytes(std::string_view name) const {
  size_t names_index = 0;
  if (elf_getshdrstrndx(elf_.get(), &names_index) != 0) return {};
  std::string_view bytes;
  ForEachSection(elf_.get(), [&](Elf_Scn* /*section*/, const GElf_Shdr& header) {
    if (header.sh_type == SHT_PROGBITS && header.sh_offset <= image_.size() &&
        StringAt(elf_.get(), names_index, header.sh_name) == name) {
      bytes = image_.substr(header.sh_offset, header.sh_size);
    }
  });
  return bytes;
}

}  // namespace torchtrace
