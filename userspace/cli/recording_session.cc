#include "cli/recording_session.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "capture/reader.h"
#include "cli/console.h"
#include "cli/report_command.h"
#include "target/invoking_user.h"

namespace torchtrace {
namespace {

constexpr Nanos kStatusInterval = 250 * kMillisecond;

std::string Describe(const std::vector<const Process*>& processes) {
  constexpr size_t kCommandWidth = 50;
  if (processes.empty()) return "the job";  // It has ended already.
  const Process& first = *processes.front();
  std::string text =
      fmt::format("PID {} ({})", first.pid(), Shorten(ToPrintable(first.Command()), kCommandWidth));
  if (processes.size() > 1) text += fmt::format(" and {} more", processes.size() - 1);
  return text;
}

bool IsRegularFile(int fd) {
  struct stat info {};
  return fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
}

}  // namespace

RecordingSession::RecordingSession(const RecordCommand& command, const RecordingLimits& limits,
                                   std::unique_ptr<OutputFile> file)
    : command_(command),
      limits_(limits),
      file_(std::move(file)),
      writer_(file_->fd(), {.ring_bytes = command.max_size.value_or(0)}),
      builder_(FirstPass(command.report.query)) {}

absl::StatusOr<std::unique_ptr<RecordingSession>> RecordingSession::Create(
    const RecordCommand& command, const RecordingLimits& limits, const std::string& path) {
  TT_ASSIGN_OR_RETURN(std::unique_ptr<OutputFile> file, OutputFile::Create(path));
  if (command.max_size && !IsRegularFile(file->fd())) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   fmt::format("--max-size writes over the oldest part, and {} is no file", path),
                   "Use -o to name a regular file.");
  }
  std::unique_ptr<RecordingSession> session(new RecordingSession(command, limits, std::move(file)));
  TT_RETURN_IF_ERROR(session->FileStatus());
  if ((command.schedule.active > 0 || command.report.query.steps) &&
      !IsRegularFile(session->file_->fd())) {
    session->spool_ = UniqueFd(open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    if (!session->spool_.valid())
      return SystemError(errno, "cannot make a temporary file",
                         "Use -o to write to a regular file.");
    GiveToInvokingUser(session->spool_.get());
    session->spool_writer_.emplace(session->spool_.get());
  }
  return session;
}

void RecordingSession::Consume(const Record& record) {
  if (const auto* info = std::get_if<CaptureInfo>(&record); info != nullptr && command_.heap) {
    Say(
        fmt::format("--heap costs the job three traps for each malloc and its free, {} or more "
                    "here. A job of small ops then runs several times slower",
                    FormatDuration(3 * info->probe_cost)));
  }
  writer_.Consume(record);
  if (spool_writer_) spool_writer_->Consume(record);
  builder_.Consume(record);
}

void RecordingSession::OnWaiting() {
  const std::string subject = command_.all
                                  ? "every process that loads libtorch; none has yet"
                                  : fmt::format("PID {}, which has not loaded libtorch yet",
                                                fmt::join(command_.pids, ", "));
  const std::string limit =
      limits_.wait ? fmt::format(" {:g}s", static_cast<double>(*limits_.wait) / kSecond) : "";
  Say(fmt::format("tracing {}. Waiting{} for it", subject, limit));
}

absl::Status RecordingSession::OnLive(const std::vector<const Process*>& traced) {
  TT_RETURN_IF_ERROR(file_->Publish());
  Say(fmt::format("tracing {}. Ctrl-C ends it", Describe(traced)));
  return absl::OkStatus();
}

absl::Status RecordingSession::OnProgress(const Progress& progress) {
  writer_.AdvanceTo(progress.time);
  if (progress.elapsed >= next_status_) {
    next_status_ = progress.elapsed + kStatusInterval;
    ShowStatus(fmt::format("{:.1f}s, {} events, {} lost, {} written",
                           static_cast<double>(progress.elapsed) / kSecond,
                           FormatCount(progress.events), FormatCount(progress.lost_events),
                           FormatBytes(writer_.bytes_written())));
  }
  return FileStatus();
}

bool RecordingSession::HasEnough() const {
  const std::optional<uint64_t> length = LengthOf(command_.schedule);
  return length && builder_.replay().step_finder().HasMade(*length);
}

absl::Status RecordingSession::FileStatus() const {
  constexpr std::string_view kRemedy = "Free some space, or use -o to write to another disk.";
  if (spool_writer_) TT_RETURN_IF_ERROR(Explain(spool_writer_->status(), P_tmpdir, kRemedy));
  return Explain(writer_.status(), file_->path(), kRemedy);
}

absl::Status RecordingSession::PrintTable() {
  const auto read_again = [&](RecordSink& sink) {
    const int fd = spool_.valid() ? spool_.get() : file_->fd();
    lseek(fd, 0, SEEK_SET);
    return ReadCapture(fd, sink);
  };
  TT_ASSIGN_OR_RETURN(const Report report,
                      FinishReport(builder_, command_.report.query, read_again));
  return PrintReport(report, command_.report);
}

absl::Status RecordingSession::Conclude(absl::Status outcome) {
  outcome.Update(FileStatus());
  const absl::Status printed = PrintTable();
  if (outcome.ok())
    Say(fmt::format("wrote {} ({})", file_->path(), FormatBytes(writer_.file_size())));
  outcome.Update(printed);
  return outcome;
}

}  // namespace torchtrace
