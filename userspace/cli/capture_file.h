// A capture that a command reads, as often as it needs to.
#pragma once

#include <string>

#include "base/file.h"
#include "base/status.h"
#include "capture/records.h"

namespace torchtrace {

class CaptureFile {
 public:
  static absl::StatusOr<CaptureFile> Open(const std::string& path);

  // From the start. A pipe can be read only once.
  absl::Status Read(RecordSink& sink);

 private:
  CaptureFile(std::string path, UniqueFd fd) : path_(std::move(path)), fd_(std::move(fd)) {}

  std::string path_;
  UniqueFd fd_;
  bool was_read_ = false;
};

}  // namespace torchtrace
