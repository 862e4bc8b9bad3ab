#include "cli/flight_recorder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <tuple>
#include <vector>

#include "absl/time/clock.h"
#include "cli/output_folder.h"

namespace torchtrace {
namespace {

constexpr const char* kRingName = "flight.ttrace";
constexpr std::string_view kDiskRemedy = "Free some space, or use -o to name another folder.";

std::optional<struct stat> RegularFileIn(int folder, const std::string& name) {
  struct stat info {};
  if (fstatat(folder, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
    return std::nullopt;
  return info;
}

// A file that the user has named is not the agent's to delete.
bool IsSaveName(const std::string& name) {
  return fnmatch("flight-[0-9]*-[0-9]*.[0-9][0-9][0-9]Z-*.ttrace", name.c_str(), 0) == 0;
}

// It leaves the position of `from` to its writer.
absl::Status CopyStart(int from, uint64_t bytes, int to) {
  std::string buffer(size_t{1} << 20, '\0');
  for (uint64_t at = 0; at < bytes;) {
    const ssize_t count = pread(from, buffer.data(), buffer.size(), static_cast<off_t>(at));
    if (count <= 0) return SystemError(count < 0 ? errno : EIO, "cannot read the flight recorder");
    TT_RETURN_IF_ERROR(WriteAll(to, {buffer.data(), static_cast<size_t>(count)}));
    at += count;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<FlightRecorder>> FlightRecorder::Open(const std::string& folder,
                                                                     uint64_t ring_bytes,
                                                                     uint64_t disk_bytes) {
  TT_RETURN_IF_ERROR(MakeOutputFolder(folder));
  TT_ASSIGN_OR_RETURN(const UniqueFd handle, OpenOutputFolder(folder));
  UniqueFd opened(openat(handle.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened.valid()) return SystemError(errno, "cannot open " + folder, kDiskRemedy);
  if (flock(opened.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Problem(absl::StatusCode::kFailedPrecondition, "another agent records in " + folder,
                   "Stop it, or use -o to name another folder.");
  }
  std::unique_ptr<FlightRecorder> recorder(
      new FlightRecorder(folder, std::move(opened), ring_bytes, disk_bytes));
  if (RegularFileIn(recorder->folder_.get(), kRingName))
    TT_RETURN_IF_ERROR(recorder->SaveRing("unfinished").status());
  return recorder;
}

absl::Status FlightRecorder::Begin() {
  // Every segment states its stacks again, which is most of what an agent writes.
  constexpr Nanos kSegmentTime = 5 * kSecond;
  MakeRoom(0);
  absl::StatusOr<std::unique_ptr<OutputFile>> file = OutputFile::Create(path_ / kRingName);
  began_ = file.ok() ? (*file)->Publish() : file.status();
  if (!began_.ok()) return began_;
  ring_ = *std::move(file);
  writer_.emplace(ring_->fd(), SegmentLimits{.duration = kSegmentTime, .ring_bytes = ring_bytes_});
  return status();
}

void FlightRecorder::Consume(const Record& record) {
  if (writer_) writer_->Consume(record);
}

void FlightRecorder::AdvanceTo(Nanos time) {
  if (writer_) writer_->AdvanceTo(time);
}

absl::Status FlightRecorder::status() const {
  if (!writer_ || writer_->status().ok()) return began_;
  return Explain(writer_->status(), ring_->path(), kDiskRemedy);
}

absl::StatusOr<std::string> FlightRecorder::SaveCopy(std::string_view reason) {
  if (!writer_) return began_;
  const absl::StatusOr<std::string> ending = writer_->EndingForCopy();
  if (!ending.ok()) return Explain(ending.status(), ring_->path(), kDiskRemedy);
  MakeRoom(writer_->file_size() + ending->size());
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> copy,
                      OutputFile::Create(path_ / FreeName(reason)));
  absl::Status written = CopyStart(ring_->fd(), writer_->file_size(), copy->fd());
  if (written.ok()) written = WriteAll(copy->fd(), *ending);
  TT_RETURN_IF_ERROR(Explain(written, copy->path(), kDiskRemedy));
  TT_RETURN_IF_ERROR(copy->Publish());
  return copy->path();
}

absl::StatusOr<std::string> FlightRecorder::SaveRing(std::string_view reason) {
  writer_.reset();
  ring_.reset();
  const std::optional<struct stat> ring = RegularFileIn(folder_.get(), kRingName);
  if (ring) MakeRoom(ring->st_size);
  const std::string name = FreeName(reason);
  if (renameat(folder_.get(), kRingName, folder_.get(), name.c_str()) != 0)
    return SystemError(errno, fmt::format("cannot keep {}", (path_ / kRingName).native()));
  return path_ / name;
}

void FlightRecorder::DropRing() {
  writer_.reset();
  if (std::exchange(ring_, nullptr)) unlinkat(folder_.get(), kRingName, 0);
}

std::string FlightRecorder::FreeName(std::string_view reason) const {
  for (absl::Time time = absl::Now();; time += absl::Milliseconds(1)) {
    std::string name =
        fmt::format("flight-{}-{}.ttrace",
                    absl::FormatTime("%Y%m%d-%H%M%E3SZ", time, absl::UTCTimeZone()), reason);
    if (!RegularFileIn(folder_.get(), name)) return name;
  }
}

void FlightRecorder::MakeRoom(uint64_t bytes) const {
  const std::string routine = fmt::format("-{}.ttrace", kRoutine);
  std::vector<std::tuple<bool, std::string, uint64_t>> saves;  // The names are in order of time.
  uint64_t total = ring_bytes_ + bytes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/self/fd/{}", folder_.get()),
                                                 error);
       !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    const std::optional<struct stat> file = RegularFileIn(folder_.get(), name);
    if (!file || !IsSaveName(name)) continue;
    saves.emplace_back(!name.ends_with(routine), name, file->st_size);
    total += file->st_size;
  }
  std::sort(saves.begin(), saves.end());
  for (const auto& [matters, name, size] : saves) {
    if (total > disk_bytes_ && unlinkat(folder_.get(), name.c_str(), 0) == 0) total -= size;
  }
}

}  // namespace torchtrace
